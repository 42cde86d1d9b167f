/* Compaction, retention and the removal of unused symbols. */
#include "daemon/log.h"
#include "daemon/monitor.h"
#include "daemon/task.h"
#include "lib/select/listing.h"
#include "lib/symbols/by_name.h"
#include "lib/symbols/inventory.h"

#include <sys/param.h>

#define AFTER_CHANGE_MS SECOND_MS
#define RETRY_MS (10 * SECOND_MS)
#define SWEEP_EVERY_MS (10 * MINUTE_MS)

struct upkeep_part {
    struct task task;
    int64_t steady_to_wall_ms;
    int64_t swept_ms; /* by the steady clock */
    bool announcing;  /* a change of its own */
    uint64_t failures;

    /* What a run leaves. */
    int64_t next_delay_ms; /* or TIME_NONE */
    struct err err;
};

struct symbol_sweep {
    int64_t arrived_by_ms, next_arrival_ms;
    struct string_set used;  /* build ids */
    struct string_set paths; /* of modules without one */
    VEC(struct build_id) unused;
};

static void sweep_deinit(struct symbol_sweep *sweep) {
    string_set_deinit(&sweep->used);
    string_set_deinit(&sweep->paths);
    vec_deinit(&sweep->unused);
}

static bool note_used(void *context, const struct module_row *row, struct err *err) {
    struct symbol_sweep *sweep = context;
    uint32_t id;
    if (!row->build_id.len && row->path)
        return string_set_add(&sweep->paths, row->path, strlen(row->path), &id, err);
    return string_set_add(&sweep->used, &row->build_id, sizeof row->build_id, &id, err);
}

static bool note_unused(void *context, const struct symbols_row *row, struct err *err) {
    struct symbol_sweep *sweep = context;
    if (string_set_find(&sweep->used, &row->build_id, sizeof row->build_id) != ID_NONE)
        return true;
    for (size_t i = 0; i < sweep->paths.items.len; i++)
        if (sought_file_is_named(sweep->paths.items.at[i].text, row->name))
            return true;
    if (row->changed_ms <= sweep->arrived_by_ms)
        return vec_push(&sweep->unused, row->build_id) || err_nomem(err);
    sweep->next_arrival_ms = MIN(sweep->next_arrival_ms, row->changed_ms);
    return true;
}

static void run_again_within(struct upkeep_part *upkeep, int64_t delay_ms) {
    upkeep->next_delay_ms = upkeep->next_delay_ms == TIME_NONE ? delay_ms : MIN(upkeep->next_delay_ms, delay_ms);
}

static bool sweep_symbols(struct upkeep_part *upkeep, struct err *err) {
    struct daemon *daemon = upkeep->task.daemon;
    int64_t grace_ms = upkeep->task.settings->symbol_grace_ms, steady_ms = time_monotonic_ms();
    int64_t wait_ms = upkeep->swept_ms + MIN(grace_ms, SWEEP_EVERY_MS) - steady_ms;
    if (upkeep->swept_ms && wait_ms > 0) {
        run_again_within(upkeep, wait_ms);
        return true;
    }
    upkeep->swept_ms = steady_ms;
    if (daemon->symbols_pinned) {
        run_again_within(upkeep, SWEEP_EVERY_MS);
        return true;
    }
    /* A step of the wall clock does not use up the grace. */
    int64_t now_ms = MIN(time_now_ms(), steady_ms + upkeep->steady_to_wall_ms);
    SCOPED(sweep_deinit) struct symbol_sweep sweep = {.arrived_by_ms = now_ms - grace_ms, .next_arrival_ms = INT64_MAX};
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    if (!store_reader_open(daemon->store, NULL, &reader, err) || !store_list_modules(reader, note_used, &sweep, err) ||
        !symbols_list(daemon->symbols, note_unused, &sweep, err))
        return false;
    if (sweep.next_arrival_ms != INT64_MAX)
        run_again_within(upkeep, sweep.next_arrival_ms - sweep.arrived_by_ms);
    if (sweep.unused.len == 0)
        return true;
    log_event(LEVEL_INFO, "removing unused symbols", "build_ids", log_number(sweep.unused.len).s);
    return symbols_remove(daemon->symbols, sweep.unused.at, sweep.unused.len, err);
}

static bool expires(const struct settings *settings) {
    return settings->retention_ms || settings->max_store_bytes;
}

static bool maintain(struct upkeep_part *upkeep, struct err *err) {
    int64_t now_ms, next_ms;
    do {
        now_ms = time_now_ms();
        if (!store_maintain(upkeep->task.daemon->store, now_ms, &next_ms, err))
            return false;
    } while (next_ms != TIME_NONE && next_ms <= now_ms && !upkeep->task.stopping);
    upkeep->next_delay_ms = next_ms == TIME_NONE ? TIME_NONE : next_ms - time_now_ms();
    return !expires(upkeep->task.settings) || upkeep->task.stopping || sweep_symbols(upkeep, err);
}

static void run(void *context) {
    struct upkeep_part *upkeep = context;
    if (maintain(upkeep, &upkeep->err))
        upkeep->err.cause = 0;
}

static void done(void *context) {
    struct upkeep_part *upkeep = context;
    if (upkeep->err.cause) {
        upkeep->failures++;
        log_event(LEVEL_ERROR, "upkeep failed", "error", upkeep->err.msg);
        task_schedule(&upkeep->task, RETRY_MS);
    } else if (upkeep->next_delay_ms != TIME_NONE) {
        task_schedule(&upkeep->task, upkeep->next_delay_ms);
    }
    if (expires(upkeep->task.settings) || upkeep->task.settings->keep_detail_ms) {
        upkeep->announcing = true;
        daemon_changed(upkeep->task.daemon);
        upkeep->announcing = false;
    }
}

static void upkeep_changed(void *self) {
    struct upkeep_part *upkeep = self;
    if (!upkeep->announcing)
        task_schedule(&upkeep->task, AFTER_CHANGE_MS);
}

static bool upkeep_start(struct daemon *daemon, void **self, struct err *err) {
    struct upkeep_part *upkeep = *self = malloc(sizeof *upkeep);
    if (!upkeep)
        return err_nomem(err);
    *upkeep = (struct upkeep_part){.task = {.run = run, .done = done, .context = upkeep, .pool = POOL_UPKEEP},
                                   .steady_to_wall_ms = time_now_ms() - time_monotonic_ms()};
    task_init(&upkeep->task, daemon);
    task_schedule(&upkeep->task, 0);
    return true;
}

static void upkeep_metrics(void *self, struct buf *out) {
    const struct upkeep_part *upkeep = self;
    monitor_metric(out, "upkeep_failures_total", "Failed runs of compaction and retention.", (double)upkeep->failures);
}

static void upkeep_stop(void *self, bool now) {
    task_stop(&((struct upkeep_part *)self)->task, now);
}

static void upkeep_destroy(void *self) {
    task_deinit(&((struct upkeep_part *)self)->task);
    free(self);
}

const struct daemon_part part_upkeep = {.start = upkeep_start,
                                        .reload = upkeep_changed,
                                        .changed = upkeep_changed,
                                        .metrics = upkeep_metrics,
                                        .stop = upkeep_stop,
                                        .destroy = upkeep_destroy};
