#include "daemon/idle.h"

#include "daemon/daemon.h"
#include "daemon/ingest/budget.h"
#include "daemon/log.h"
#include "lib/base/pages.h"
#include "lib/store/store.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { QUIET_MS = 5000, KEPT_FREE_BYTES = 128 << 20 };

struct idle {
    struct daemon *daemon;
    uv_prepare_t before_sleep; /* it notices work without ever waking the loop */
    uv_timer_t quiet;
    uint64_t jobs_seen;
    struct work_item job;
};

void idle_tune_allocator(void) {
    pages_keep_freed(KEPT_FREE_BYTES);
}

/* Advice to use huge pages outlives the block that it was given for. The kernel would then grow each page that is still
 * in use into a huge one, and take back what the trim has freed. Large blocks ask anew when they are allocated. */
static void keep_heap_in_small_pages(void) {
    size_t bytes = mallinfo2().arena;
    char *start = (char *)sbrk(0) - bytes;
    size_t before = (uintptr_t)start % (size_t)getpagesize();
    madvise(start - before, before + bytes, MADV_NOHUGEPAGE);
}

static void release(void *context) {
    struct idle *idle = context;
    store_release_memory(idle->daemon->store);
    keep_heap_in_small_pages();
    malloc_trim(0);
}

static void released(void *context) {
    (void)context;
    log_event(LEVEL_DEBUG, "idle");
}

static void on_quiet(uv_timer_t *timer) {
    struct idle *idle = timer->data;
    struct daemon *daemon = idle->daemon;
    if (workers_busy(daemon->workers) > 0) {
        idle->jobs_seen = 0;
        return;
    }
    budget_release_memory(daemon->budget);
    workers_submit(daemon->workers, POOL_UPKEEP, &idle->job);
    idle->jobs_seen++;
}

static void before_sleep(uv_prepare_t *handle) {
    struct idle *idle = handle->data;
    uint64_t jobs = workers_submitted(idle->daemon->workers);
    if (jobs != idle->jobs_seen && workers_busy(idle->daemon->workers) == 0) {
        idle->jobs_seen = jobs;
        uv_timer_start(&idle->quiet, on_quiet, QUIET_MS, 0);
    }
}

static bool idle_start(struct daemon *daemon, void **self, struct err *err) {
    struct idle *idle = *self = malloc(sizeof *idle);
    if (!idle)
        return err_nomem(err);
    *idle = (struct idle){.daemon = daemon, .job = {.run = release, .done = released, .context = idle}};
    uv_prepare_init(&daemon->loop, &idle->before_sleep);
    uv_timer_init(&daemon->loop, &idle->quiet);
    idle->before_sleep.data = idle->quiet.data = idle;
    uv_prepare_start(&idle->before_sleep, before_sleep);
    uv_unref((uv_handle_t *)&idle->before_sleep);
    uv_unref((uv_handle_t *)&idle->quiet);
    return true;
}

const struct daemon_part part_idle = {.start = idle_start, .destroy = free};
