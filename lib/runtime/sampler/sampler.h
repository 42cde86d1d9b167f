/* libmemprofd-sampler stands in front of the program's allocator. This is what its hooks call.
 *
 * Nearly every allocation only lowers a countdown of the thread, and nearly every release only reads one byte of a
 * filter. The rest take the lock (lock.h), walk the stack (unwind.h) and change counters in a table (table.h), which a
 * reader in another process copies when it likes. The program never waits for that reader. */
#pragma once

#include "lib/runtime/sampler/counters.h"

#include <stddef.h>

extern __thread struct sampler_thread {
    uint64_t countdown;  /* an allocation of fewer bytes is not sampled */
    uint64_t beyond;     /* what the distance to the next sample has past the countdown */
    uint64_t slow_calls; /* of sampler_consider() */
    enum sampled_hint hint;
} sampler_thread __attribute__((visibility("hidden")));

/* Counts the bytes. If it is false, the sampler may not have started: call sampler_start(), allocate, and give the
 * result to sampler_consider(). */
static inline bool sampler_passes(size_t size) {
    if (__builtin_expect(size >= sampler_thread.countdown, false))
        return false;
    sampler_thread.countdown -= size;
    return true;
}

void sampler_start(void);

/* How a new object may be moved to pages of its own, to see whether it is touched. */
struct placement {
    size_t alignment;
    bool has_content, fixed;
    void (*release)(void *pointer, size_t alignment); /* if it is not free() */
};

/* Samples the new object if it is its turn. Returns what the program gets in its place. Accepts NULL. */
void *sampler_consider(void *pointer, size_t size, const struct placement *placement);

/* For a pointer that objects_may_hold(), before it is released. *out is its object, or has the address 0. */
void sampler_forget(const void *pointer, struct object *out);
/* Takes that back, for a realloc() that has failed. */
void sampler_restore(const struct object *object);
