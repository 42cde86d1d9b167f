#include "lib/runtime/sampler/sampler.h"

#include "lib/runtime/common/unsampled.h"
#include "lib/runtime/sampler/announce.h"
#include "lib/runtime/sampler/config.h"
#include "lib/runtime/sampler/life.h"
#include "lib/runtime/sampler/lock.h"
#include "lib/runtime/sampler/next.h"
#include "lib/runtime/sampler/pages.h"
#include "lib/runtime/sampler/poisson.h"
#include "lib/runtime/sampler/stacks.h"
#include "lib/runtime/sampler/touch.h"
#include "lib/runtime/sampler/unwind.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

/* Moving a larger one would make all its pages resident. */
enum { MAX_COPIED_BYTES = 256 << 10 };

__thread struct sampler_thread sampler_thread;

void sampler_start(void) {
    if (config.sample_bytes || thread_is_inside)
        return;
    int saved_errno = errno;
    thread_is_inside = true;
    next_resolve();
    /* The loader can allocate before libc has its environment. */
    if (environ)
        life_start();
    thread_is_inside = false;
    errno = saved_errno;
}

/* The countdown stays at or below the rate, so that no object of that size passes. */
static void set_distance(uint64_t distance) {
    sampler_thread.countdown = config.sample_bytes == 1 ? 0 : MIN(distance, config.sample_bytes);
    sampler_thread.beyond = distance - sampler_thread.countdown;
}

static void draw_distance(void *unused) {
    (void)unused;
    set_distance(poisson_distance(config.sample_bytes));
}

static bool is_picked(size_t size) {
    if (size >= config.sample_bytes || config.sample_bytes == 1)
        return true;
    if (!sampler_thread.countdown)
        life_run(draw_distance, NULL);
    uint64_t distance = sampler_thread.countdown + sampler_thread.beyond;
    if (size < distance)
        set_distance(distance - size);
    return size >= distance;
}

/* The new place is the allocator's too, so every function of its own accepts the pointer. A spare page keeps it from
 * joining the next such object in one mapping. */
static void move_to_own_pages(struct object *object, const struct placement *placement) {
    void *old = pointer_to(object->address), *new;
    int saved_errno = errno;
    if (placement->fixed || (placement->has_content && object->size > MAX_COPIED_BYTES))
        return;
    thread_is_inside = true;
    if (next.posix_memalign(&new, MAX(placement->alignment, PAGE_BYTES), page_ceiling(object->size) + PAGE_BYTES) ==
        0) {
        if (placement->has_content)
            memcpy(new, old, object->size);
        if (placement->release)
            placement->release(old, placement->alignment);
        else
            next.free(old);
        object->address = (uintptr_t)new;
        object->moved = true;
    }
    thread_is_inside = false;
    errno = saved_errno;
}

static void release(struct object *object, uint64_t age_ms) {
    if (config.touch)
        touch_end(object);
    counters_release(object, age_ms);
    objects_remove(object);
}

static bool keep(const struct object *object, uint64_t age_ms) {
    /* It was released in a way that no hook has seen. */
    struct object *stale = objects_find(object->address);
    if (stale)
        release(stale, age_ms);
    struct object *kept = objects_add(object);
    if (!kept)
        return false;
    counters_hold(kept, age_ms);
    if (config.touch)
        touch_begin(kept);
    return true;
}

struct sample {
    struct object object;
    struct registers registers;
};

static void record(void *context) {
    struct sample *sample = context;
    struct object *object = &sample->object;
    object->stack = unwind_and_intern(sample->registers);
    uint64_t age_ms = table_stamp();
    object->born_ms = table.started_monotonic_ms + (int64_t)age_ms;
    object->forks = counters_forks;
    if (object->size < config.sample_bytes)
        draw_distance(NULL);
    poisson_weigh(object, config.sample_bytes);
    if (!keep(object, age_ms))
        object->stack = STACK_TABLE_FULL;
    counters_allocated(object, sampler_thread.hint);
    announce_tend();
}

void *sampler_consider(void *pointer, size_t size, const struct placement *placement) {
    sampler_thread.slow_calls++;
    if (!config.sample_bytes && config.is_final)
        sampler_thread.countdown = UINT64_MAX;
    if (!pointer || thread_is_inside || !config.sample_bytes || !is_picked(size))
        return pointer;
    struct sample sample = {.object = {.address = (uintptr_t)pointer, .size = size}};
    if (config.touch)
        move_to_own_pages(&sample.object, placement);
    REGISTERS_HERE(sample.registers);
    life_run(record, &sample);
    return pointer_to(sample.object.address);
}

static void forget(void *context) {
    struct object *out = context, *found = objects_find(out->address);
    *out = found ? *found : (struct object){0};
    if (found)
        release(found, table_stamp());
}

void sampler_forget(const void *pointer, struct object *out) {
    uint64_t version = lock_version();
    bool is_unknown = !objects_find((uintptr_t)pointer) && version % 2 == 0 && version == lock_version();
    *out = (struct object){0};
    if (is_unknown || !pointer || thread_is_inside)
        return;
    out->address = (uintptr_t)pointer;
    life_run(forget, out);
    /* The sampler has stopped, and the objects with it. One that was moved must still go to free(), once. */
    struct object *left = config.sample_bytes ? NULL : objects_find((uintptr_t)pointer);
    if (left) {
        out->moved = left->moved;
        left->moved = false;
    }
}

static void restore(void *object) {
    keep(object, table_stamp());
}

void sampler_restore(const struct object *object) {
    struct object copy = *object;
    copy.watch = 0;
    if (copy.address)
        life_run(restore, &copy);
}

void memprofd_run_unsampled(void (*work)(void)) {
    struct sampler_thread before = sampler_thread;
    bool was_inside = thread_is_inside;
    thread_is_inside = true;
    work();
    thread_is_inside = was_inside;
    sampler_thread = before;
}
