#include "lib/runtime/sampler/touch.h"

#include "lib/runtime/sampler/config.h"
#include "lib/runtime/sampler/counters.h"
#include "lib/runtime/sampler/life.h"
#include "lib/runtime/sampler/lock.h"
#include "lib/runtime/sampler/pages.h"
#include "lib/runtime/sampler/sandbox.h"
#include "lib/runtime/sampler/stacks.h"
#include "lib/runtime/sampler/untouched.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* Each watch splits a mapping twice, and the kernel allows a process 65,530. */
enum { MAX_WATCHES = 12000, MIN_WATCHED_IN_PLACE = 4 * PAGE_BYTES };
/* A young process is looked at more often, but looking takes at most one part in CPU_SHARE of the time. */
enum { MIN_PERIOD_MS = 10, PERIODS_PER_AGE = 32, CPU_SHARE = 200, WATCHES_PER_LOCK = 16 };
/* In thousandths. An object that is touched in a tenth of its time has clang's threshold for cold, 0.05. */
enum { COLD_SHARE = 100, WHOLE_SHARE = 1000, COLD_DENSITY = 50, HOT_DENSITY = 5000 };

struct watch {
    struct object *object; /* NULL: free */
    uint16_t next_free;
    bool is_split;
    int64_t cleared_ms; /* 0 until its bits have been cleared */
    uint64_t observed_ms, touched_ms;
};

static struct watch watches[MAX_WATCHES + 1];
static uint16_t watch_count = 1, first_free;

static struct {
    pthread_t id;
    pthread_key_t main_thread;
    sem_t stop;
    _Atomic pid_t process; /* in which it runs, or 0; a child of a bare clone() has no such thread */
} watcher;

static uint64_t density_of(const struct watch *watch) {
    uint64_t share = watch->touched_ms * WHOLE_SHARE / watch->observed_ms;
    if (share <= COLD_SHARE)
        return share * COLD_DENSITY / COLD_SHARE;
    return COLD_DENSITY + ((share - COLD_SHARE) * (HOT_DENSITY - COLD_DENSITY) / (WHOLE_SHARE - COLD_SHARE));
}

static void count_density(const struct object *object, uint64_t density, int64_t sign) {
    struct table_stack *record = stacks_record(object->stack);
    record->judged_objects += (uint64_t)sign * object->count;
    record->densities += (uint64_t)sign * object->count * density;
}

/* An object that stayed in its place shares its first and last page with its neighbours and the allocator. */
static struct table_mapping own_pages(const struct object *object) {
    uintptr_t end = object->address + MAX(object->size, 1);
    return (struct table_mapping){page_ceiling(object->address), object->moved ? page_ceiling(end) : page_floor(end)};
}

static int advise(const struct object *object, int advice) {
    struct table_mapping pages = own_pages(object);
    return madvise(pointer_to(pages.start), pages.end - pages.start, advice);
}

/* One that cannot be watched is hot from the start. */
void touch_begin(struct object *object) {
    if (!object_is_own(object))
        return;
    if ((!object->moved && object->size < MIN_WATCHED_IN_PLACE) || (!first_free && watch_count > MAX_WATCHES)) {
        count_density(object, HOT_DENSITY, 1);
        return;
    }
    uint16_t number = first_free ? first_free : watch_count++;
    first_free = watches[number].next_free;
    watches[number] = (struct watch){.object = object};
    object->watch = number;
}

/* So is one that has lived too briefly to be observed. */
void touch_end(struct object *object) {
    struct watch *watch = &watches[object->watch];
    if (!object->watch)
        return;
    if (watch->is_split && sandbox_allows(NEED_TOUCH))
        advise(object, MADV_NORMAL);
    if (!watch->observed_ms && object_is_own(object))
        count_density(object, HOT_DENSITY, 1);
    *watch = (struct watch){.next_free = first_free};
    first_free = object->watch;
}

struct round {
    struct untouched untouched;
    int64_t read_ms, period_ms;
    uintptr_t cleared_end; /* no page beyond it has been cleared */
    uint16_t next;
    bool done;
};

static void judge(struct watch *watch, const struct round *round) {
    const struct object *object = watch->object;
    uint64_t passed_ms = (uint64_t)MAX(round->read_ms - watch->cleared_ms, 1);
    if (watch->observed_ms)
        count_density(object, density_of(watch), -1);
    watch->observed_ms += passed_ms;
    struct table_mapping pages = own_pages(object);
    if (!untouched_covers(&round->untouched, pages.start, pages.end))
        watch->touched_ms += passed_ms;
    count_density(object, density_of(watch), 1);
}

/* Advice on reading ahead means nothing for these pages, but makes the kernel keep their mapping apart. */
static void clear(struct watch *watch, struct round *round) {
    if (!watch->is_split)
        watch->is_split = advise(watch->object, (watch - watches) % 2 ? MADV_RANDOM : MADV_SEQUENTIAL) == 0;
    advise(watch->object, MADV_COLD);
    watch->cleared_ms = time_monotonic_ms();
    round->cleared_end = MAX(round->cleared_end, own_pages(watch->object).end);
}

/* An object gets half a period to be filled in. */
static void look_at_some(void *context) {
    struct round *round = context;
    for (int i = 0; i < WATCHES_PER_LOCK && round->next < watch_count; i++) {
        struct watch *watch = &watches[round->next++];
        if (!watch->object || !object_is_own(watch->object))
            continue;
        if (watch->cleared_ms)
            judge(watch, round);
        if (round->read_ms - watch->object->born_ms >= round->period_ms / 2)
            clear(watch, round);
    }
    round->done = round->next >= watch_count;
}

static int64_t thread_cpu_us(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (used.tv_sec * 1000000) + (used.tv_nsec / 1000);
}

static bool sleep_unless_stopped(int64_t ms) {
    struct timespec until = timespec_of_time(time_monotonic_ms() + ms);
    return sem_clockwait(&watcher.stop, CLOCK_MONOTONIC, &until) != 0;
}

static void *watch_objects(void *unused) {
    struct round round = {.period_ms = MIN_PERIOD_MS};
    int64_t started_ms = time_monotonic_ms(), last_cost_us = 0;
    thread_is_inside = true;
    pthread_setname_np(pthread_self(), "memprofd-touch");
    /* With descriptors of its own, it can neither be seen by the program nor be robbed of one. */
    if (close_range(0, ~0U, CLOSE_RANGE_UNSHARE) != 0)
        return unused;
    while (sleep_unless_stopped(round.period_ms) && config.sample_bytes) {
        int64_t cpu_before_us = thread_cpu_us();
        untouched_read(&round.untouched, round.cleared_end);
        round.read_ms = time_monotonic_ms();
        for (round.next = 1, round.done = false; !round.done && config.sample_bytes;)
            life_run(look_at_some, &round);
        int64_t wanted_ms = MIN((round.read_ms - started_ms) / PERIODS_PER_AGE, config.settings.interval_ms);
        /* One round alone can seem dear: the time for which a virtual machine is paused counts as the thread's. */
        int64_t cost_us = thread_cpu_us() - cpu_before_us;
        round.period_ms = MAX(MAX(wanted_ms, MIN_PERIOD_MS), MIN(cost_us, last_cost_us) * CPU_SHARE / 1000);
        last_cost_us = cost_us;
    }
    return unused;
}

bool touch_stop(void) {
    pid_t process = atomic_exchange(&watcher.process, 0);
    if (!process || process != getpid())
        return false;
    sem_post(&watcher.stop);
    pthread_join(watcher.id, NULL);
    return true;
}

/* After main() has called pthread_exit(), the process must end with the program's last thread. */
static void stop_watcher(void *unused) {
    (void)unused;
    touch_stop();
}

static void start_watcher(void) {
    sigset_t all, before;
    bool was_inside = thread_is_inside;
    thread_is_inside = true;
    sigfillset(&all);
    sem_init(&watcher.stop, 0, 0);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&watcher.id, NULL, watch_objects, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    watcher.process = started ? getpid() : 0;
    pthread_setspecific(watcher.main_thread, &watcher);
    thread_is_inside = was_inside;
}

static void after_fork(void) {
    watcher.process = 0;
    if (config.sample_bytes && config.settings.follows_forks && sandbox_allows(NEED_TOUCH))
        start_watcher();
}

void touch_start(void) {
    if (!sandbox_allows(NEED_TOUCH))
        life_note(TABLE_TOUCH_STOPPED);
    else if (pthread_key_create(&watcher.main_thread, stop_watcher) == 0 && pthread_atfork(NULL, NULL, after_fork) == 0)
        start_watcher();
}
