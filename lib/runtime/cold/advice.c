#include "lib/runtime/cold/advice.h"

#include "lib/runtime/cold/arena.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>

/* A pass goes over the whole arena. A step takes about 0.1 ms, so the advice never takes over 1% of the time. The
 * second pass is for objects that were still being filled during the first. */
enum { STEP_BYTES = 2 << 20, STEP_PAUSE_MS = 10, PASS_PAUSE_MS = 1000, PASSES = 2 };
/* A program that calls seldom catches up in longer steps. */
enum { MAX_STEPS_AT_ONCE = 64 };

static atomic_int passes_owed;
static _Atomic int64_t due_ms;
static _Atomic uintptr_t position; /* of the pass that is under way, or 0 */

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (now.tv_sec * 1000) + (now.tv_nsec / 1000000);
}

/* Without a lock, which a fork could inherit: threads that overlap only repeat or put off some advice. */
void advice_step(void) {
    if (passes_owed <= 0 && !position)
        return;
    int64_t now = now_ms(), due = due_ms;
    if (now < due || !atomic_compare_exchange_strong(&due_ms, &due, now + STEP_PAUSE_MS))
        return;
    uintptr_t from = position, end = arena_range.unused_from;
    if (!from) {
        from = arena_range.begin;
        passes_owed--;
    }
    size_t steps = (size_t)MIN(1 + ((now - due) / STEP_PAUSE_MS), MAX_STEPS_AT_ONCE);
    uintptr_t until = MIN(from + (steps * STEP_BYTES), end);
    int programs_errno = errno;
    if (from < until)
        madvise((void *)from, until - from, MADV_COLD);
    errno = programs_errno;
    position = until < end ? until : 0;
    if (until >= end)
        due_ms = now + PASS_PAUSE_MS;
}

void advice_note_allocation(void) {
    advice_step();
    atomic_store_explicit(&passes_owed, PASSES, memory_order_relaxed);
}
