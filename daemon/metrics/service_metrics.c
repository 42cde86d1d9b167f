/* Keeps the services' metrics ready as text, so that a scrape costs only a copy. They are worked out again after a
 * change, with a pause that grows with what they cost. */
#include "daemon/log.h"
#include "daemon/metrics/survey.h"
#include "daemon/monitor.h"
#include "daemon/task.h"

#include <sys/param.h>

/* A pause is so many times as long as the run before it. The second holds even past the longest pause. */
enum { USUAL_PAUSE_RATIO = 1000, LEAST_PAUSE_RATIO = 20 };
#define SHORTEST_PAUSE_MS SECOND_MS
#define AGEING_MS (15 * SECOND_MS)

static const struct survey_kind {
    bool (*make)(struct survey *survey, struct err *err);
    int64_t longest_pause_ms;
} kinds[] = {{survey_memory, 30 * SECOND_MS}, {survey_leaks, 15 * MINUTE_MS}};

struct refresher {
    struct task task;
    const struct survey_kind *kind;
    struct buf text;       /* of the last run that succeeded */
    int64_t not_before_ms; /* by the steady clock */
    bool is_outdated;      /* something has changed since the last run began */
    uint64_t failures;

    /* What a run leaves. */
    struct survey survey;
    int64_t cost_ms;
    struct err err;
};

enum { REFRESHERS = COUNT_OF(kinds) };

static int64_t thread_cpu_ms(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return time_of_timespec(used);
}

static void run(void *context) {
    struct refresher *refresher = context;
    int64_t before_ms = thread_cpu_ms();
    refresher->survey = (struct survey){
        .store = refresher->task.daemon->store, .cancelled = &refresher->task.stopping, .now_ms = time_now_ms()};
    if (refresher->kind->make(&refresher->survey, &refresher->err))
        refresher->err.cause = 0;
    refresher->cost_ms = thread_cpu_ms() - before_ms;
}

static void done(void *context) {
    struct refresher *refresher = context;
    bool failed = refresher->err.cause != 0;
    buf_deinit(failed ? &refresher->survey.text : &refresher->text);
    if (!failed)
        refresher->text = refresher->survey.text;
    if (failed && !refresher->task.stopping) {
        refresher->failures++;
        log_event(LEVEL_ERROR, "service metrics failed", "error", refresher->err.msg);
    }
    /* The first rounds are dear, as the caches are cold, and find little, as the reports are only starting to come. */
    int64_t uptime_ms = time_now_ms() - refresher->task.daemon->started_ms;
    int64_t pause_ms = MIN(refresher->cost_ms * USUAL_PAUSE_RATIO, MIN(refresher->kind->longest_pause_ms, uptime_ms));
    pause_ms = MAX(pause_ms, MAX(refresher->cost_ms * LEAST_PAUSE_RATIO, SHORTEST_PAUSE_MS));
    refresher->not_before_ms = time_monotonic_ms() + pause_ms;
    if (refresher->is_outdated || refresher->survey.ages || failed)
        task_schedule(&refresher->task, refresher->is_outdated ? pause_ms : MAX(pause_ms, AGEING_MS));
    refresher->is_outdated = false;
}

static void service_metrics_changed(void *self) {
    for (struct refresher *all = self, *refresher = all; refresher < all + REFRESHERS; refresher++) {
        refresher->is_outdated = refresher->task.running;
        if (!refresher->task.running)
            task_schedule(&refresher->task, refresher->not_before_ms - time_monotonic_ms());
    }
}

static bool service_metrics_start(struct daemon *daemon, void **self, struct err *err) {
    if (!daemon->settings->listen)
        return true;
    struct refresher *all = *self = calloc(REFRESHERS, sizeof *all);
    if (!all)
        return err_nomem(err);
    for (struct refresher *refresher = all; refresher < all + REFRESHERS; refresher++) {
        refresher->kind = &kinds[refresher - all];
        refresher->task = (struct task){.run = run, .done = done, .context = refresher, .pool = POOL_METRICS};
        task_init(&refresher->task, daemon);
        task_schedule(&refresher->task, 0);
    }
    return true;
}

static void service_metrics_metrics(void *self, struct buf *out) {
    uint64_t failures = 0;
    for (struct refresher *all = self, *refresher = all; refresher < all + REFRESHERS; refresher++) {
        failures += refresher->failures;
        if (refresher->text.len)
            buf_append(out, refresher->text.data, refresher->text.len);
    }
    monitor_metric(out, "service_metrics_failures_total", "Failed tries to work out the services' metrics.",
                   (double)failures);
}

static void service_metrics_stop(void *self, bool now) {
    for (struct refresher *all = self, *refresher = all; refresher < all + REFRESHERS; refresher++)
        task_stop(&refresher->task, now);
}

static void service_metrics_destroy(void *self) {
    for (struct refresher *all = self, *refresher = all; refresher < all + REFRESHERS; refresher++) {
        task_deinit(&refresher->task);
        buf_deinit(&refresher->text);
    }
    free(self);
}

const struct daemon_part part_service_metrics = {.start = service_metrics_start,
                                                 .changed = service_metrics_changed,
                                                 .metrics = service_metrics_metrics,
                                                 .stop = service_metrics_stop,
                                                 .destroy = service_metrics_destroy};
