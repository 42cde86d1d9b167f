/* Decides when snapshots are made, and of which services. */
#include "daemon/log.h"
#include "daemon/monitor.h"
#include "daemon/snapshots/hook.h"
#include "daemon/snapshots/maker.h"
#include "lib/cluster/shard.h"
#include "lib/select/listing.h"
#include "lib/symbols/symbols.h"

#include <unistd.h>

static const struct {
    const char *name, *explanation;
} flaws[FLAW_COUNT] = {
    [FLAW_EMPTY] = {"empty", "it would be empty"},
    [FLAW_NO_OWN_CODE] = {"no_own_code",
                          "it would have nothing of the program's own code; `memprofctl doctor` says why"},
};

/* All that a service's snapshots depend on. While it stays the same they are not even made. */
struct basis {
    uint64_t revision, profiles, symbols_generation, reloads;
    int64_t first_ms;
};

struct scheduled_service {
    const char *name;
    struct basis basis;
    source_set sources;
    enum snapshot_flaw flaws[SNAPSHOT_FORMATS];
    bool collapsed; /* see snapshot_outcome */
    bool settled;   /* its snapshots are those of `basis` */
};

/* A zeroed one is empty. The ids of the names are the indexes. */
struct services {
    VEC(struct scheduled_service) items;
    struct string_set names;
};

struct snapshot_counts {
    uint64_t published, failures, hook_failures;
};

struct snapshots {
    struct task task;
    struct snapshot_counts tally;

    json_t *held_back;  /* as of the last run, or NULL */
    uint64_t collapsed; /* services, likewise */

    /* A run's own. */
    struct services known;
    struct snapshot_counts run;
    bool again; /* something may change without notice */
};

static void services_deinit(struct services *services) {
    vec_deinit(&services->items);
    string_set_deinit(&services->names);
}

static bool add_service(void *context, const struct service_row *row, struct err *err) {
    struct services *services = context;
    struct scheduled_service service = {
        .name = row->service,
        .basis = {.revision = row->revision, .profiles = row->coverage.profiles, .first_ms = row->coverage.first_ms},
        .sources = row->coverage.sources};
    return string_set_keep(&services->names, &service.name, err) &&
           (vec_push(&services->items, service) || err_nomem(err));
}

static bool list_services(const struct task *task, int64_t now_ms, struct services *out, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    SCOPED(selection_deinit) struct selection selection = SELECTION_INIT;
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    return snapshot_params_add(task->settings, now_ms, &params, err) &&
           selection_read(&selection, &params, "", now_ms, err) &&
           store_reader_open(task->daemon->store, &task->cancelled, &reader, err) &&
           store_list_services(reader, &selection, add_service, out, err);
}

static bool run_hook(struct snapshots *snapshots, const struct snapshot_outcome *outcome) {
    const struct settings *settings = snapshots->task.settings;
    struct err err;
    if (!hook_run(settings->snapshot_hook, outcome->path, settings->snapshot_hook_timeout_ms,
                  &snapshots->task.cancelled, &err)) {
        snapshots->run.hook_failures++;
        log_event(LEVEL_ERROR, "snapshot hook failed", "path", outcome->path, "error", err.msg);
        return false;
    }
    unlink(outcome->hook_mark);
    return true;
}

/* Returns whether the snapshot will stay right for as long as its basis does. */
static bool make(struct snapshots *snapshots, struct scheduled_service *service, size_t format, int64_t now_ms) {
    const struct settings *settings = snapshots->task.settings;
    struct snapshot_order order = {&snapshots->task, service->name, &snapshot_formats[format], now_ms};
    struct snapshot_outcome outcome = {0};
    struct err err;
    if (!snapshot_make(&order, &outcome, &err)) {
        snapshots->run.failures++;
        log_event(LEVEL_ERROR, "snapshot failed", "service", service->name, "format", order.format->name, "error",
                  err.msg);
        return false;
    }
    if (outcome.published)
        log_event(LEVEL_INFO, "snapshot written", "service", service->name, "path", outcome.path);
    else if (outcome.flaw != service->flaws[format] && outcome.flaw)
        log_event(LEVEL_WARNING, "snapshot held back", "service", service->name, "path", outcome.path, "reason",
                  flaws[outcome.flaw].explanation);
    else
        log_event(LEVEL_DEBUG, "snapshot unchanged", "service", service->name, "path", outcome.path);
    if (outcome.published && outcome.collapsed)
        log_event(LEVEL_WARNING, "snapshot's cold bytes collapsed", "service", service->name, "path", outcome.path);
    if (format == SNAPSHOT_MEMPROF)
        service->collapsed = outcome.collapsed;
    snapshots->run.published += outcome.published;
    service->flaws[format] = outcome.flaw;
    if (outcome.hook_mark[0] && !run_hook(snapshots, &outcome))
        return false;
    /* Nobody tells us when a file appears in one of these places. */
    return !outcome.lacks_symbols || !(settings->debuginfod || params_get(&settings->values, "symbol-path"));
}

static void refresh(struct snapshots *snapshots, struct scheduled_service *service, int64_t now_ms) {
    uint32_t id = string_set_find(&snapshots->known.names, service->name, strlen(service->name));
    service->basis.symbols_generation = symbols_generation(snapshots->task.daemon->symbols);
    if (id != ID_NONE) {
        const struct scheduled_service *before = &snapshots->known.items.at[id];
        memcpy(service->flaws, before->flaws, sizeof service->flaws);
        service->collapsed = before->collapsed;
        service->settled = before->settled && memcmp(&before->basis, &service->basis, sizeof service->basis) == 0;
    }
    if (service->settled)
        return;
    service->settled = !(service->sources & SOURCES_COMPILER) || make(snapshots, service, SNAPSHOT_MEMPROF, now_ms);
    service->settled &= make(snapshots, service, SNAPSHOT_PPROF, now_ms);
}

static void run(void *context) {
    struct snapshots *snapshots = context;
    SCOPED(services_deinit) struct services services = {0};
    int64_t now_ms = time_now_ms();
    struct err err;
    snapshots->run = (struct snapshot_counts){0};
    snapshots->again = true;
    if (!list_services(&snapshots->task, now_ms, &services, &err)) {
        snapshots->run.failures++;
        log_event(LEVEL_ERROR, "snapshot failed", "error", err.msg);
        return;
    }
    snapshots->again = services.items.len > 0 && snapshots->task.settings->snapshot_window_ms;
    struct shard shard = SHARD_WHOLE;
    shard_parse(snapshots->task.settings->shard, &shard, &err);
    for (size_t i = 0; i < services.items.len && !snapshots->task.stopping; i++) {
        struct scheduled_service *service = &services.items.at[i];
        /* What it has of another shard's service is incomplete, and must not reach a compiler. */
        if (!shard_owns(shard, service->name))
            continue;
        service->basis.reloads = snapshots->task.settings->reloads;
        refresh(snapshots, service, now_ms);
        snapshots->again |= !service->settled;
    }
    struct services old = snapshots->known;
    snapshots->known = services;
    services = old;
}

static void snapshots_changed(void *self) {
    struct snapshots *snapshots = self;
    int64_t interval_ms = snapshots->task.daemon->settings->snapshot_interval_ms;
    if (interval_ms > 0)
        task_schedule(&snapshots->task, interval_ms);
}

/* NULL if memory is short. */
static json_t *list_held_back(const struct services *services) {
    json_auto_t *list = json_array();
    for (size_t i = 0; i < services->items.len; i++) {
        const struct scheduled_service *service = &services->items.at[i];
        for (size_t format = 0; format < SNAPSHOT_FORMATS; format++) {
            enum snapshot_flaw flaw = service->flaws[format];
            if (flaw &&
                json_array_append_new(list, json_pack("{so ss ss ss}", "service", json_of_text(service->name), "format",
                                                      snapshot_formats[format].name, "reason", flaws[flaw].name,
                                                      "message", flaws[flaw].explanation)) != 0)
                return NULL;
        }
    }
    return json_incref(list);
}

static void done(void *context) {
    struct snapshots *snapshots = context;
    snapshots->tally.published += snapshots->run.published;
    snapshots->tally.failures += snapshots->run.failures;
    snapshots->tally.hook_failures += snapshots->run.hook_failures;
    json_decref(snapshots->held_back);
    snapshots->held_back = list_held_back(&snapshots->known);
    snapshots->collapsed = 0;
    for (size_t i = 0; i < snapshots->known.items.len; i++)
        snapshots->collapsed += snapshots->known.items.at[i].collapsed;
    if (snapshots->again)
        snapshots_changed(snapshots);
}

static void snapshots_reload(void *self) {
    struct snapshots *snapshots = self;
    if (snapshots->task.daemon->settings->snapshot_interval_ms > 0)
        task_schedule(&snapshots->task, 0);
    else
        uv_timer_stop(&snapshots->task.timer);
}

static bool snapshots_start(struct daemon *daemon, void **self, struct err *err) {
    struct snapshots *snapshots = *self = malloc(sizeof *snapshots);
    if (!snapshots)
        return err_nomem(err);
    *snapshots = (struct snapshots){.task = {.run = run, .done = done, .context = snapshots, .pool = POOL_SNAPSHOT}};
    task_init(&snapshots->task, daemon);
    snapshots_reload(snapshots);
    return file_make_folders(daemon->settings->snapshot_dir, SNAPSHOT_FOLDER_MODE, err);
}

static bool snapshots_status(void *self, json_t *status, struct err *err) {
    struct snapshots *snapshots = self;
    const struct snapshot_counts *tally = &snapshots->tally;
    const uv_timer_t *timer = &snapshots->task.timer;
    int64_t next_ms =
        uv_is_active((const uv_handle_t *)timer) ? time_now_ms() + (int64_t)uv_timer_get_due_in(timer) : TIME_NONE;
    return json_put(status, "snapshots",
                    json_pack("{s:o, s:o, s:o, s:b, s:o, s:o}", "written", json_of_u64(tally->published), "failures",
                              json_of_u64(tally->failures), "hook_failures", json_of_u64(tally->hook_failures),
                              "running", snapshots->task.running, "next", json_of_time(next_ms), "held_back",
                              snapshots->held_back ? json_deep_copy(snapshots->held_back) : json_array()),
                    err);
}

static void held_back_metrics(const struct snapshots *snapshots, struct buf *out) {
    buf_printf(out, "# HELP memprofd_snapshots_held_back Snapshots that are not published, as they would be useless.\n"
                    "# TYPE memprofd_snapshots_held_back gauge\n");
    for (enum snapshot_flaw flaw = FLAW_EMPTY; flaw < FLAW_COUNT; flaw++) {
        size_t i, count = 0;
        const json_t *row;
        json_array_foreach (snapshots->held_back, i, row) {
            count += strcmp(json_text_at(row, "reason"), flaws[flaw].name) == 0;
        }
        buf_printf(out, "memprofd_snapshots_held_back{reason=\"%s\"} %zu\n", flaws[flaw].name, count);
    }
}

static void snapshots_metrics(void *self, struct buf *out) {
    held_back_metrics(self, out);
    const struct snapshot_counts *tally = &((const struct snapshots *)self)->tally;
    monitor_metric(out, "snapshots_collapsed",
                   "Services whose latest snapshot has under half the cold bytes of the one before.",
                   (double)((const struct snapshots *)self)->collapsed);
    monitor_metric(out, "snapshots_written_total", "New snapshots.", (double)tally->published);
    monitor_metric(out, "snapshot_failures_total", "Snapshots that could not be made.", (double)tally->failures);
    monitor_metric(out, "snapshot_hook_failures_total", "Failed runs of snapshot-hook.", (double)tally->hook_failures);
}

static void snapshots_stop(void *self, bool now) {
    task_stop(&((struct snapshots *)self)->task, now);
}

static void snapshots_destroy(void *self) {
    struct snapshots *snapshots = self;
    task_deinit(&snapshots->task);
    services_deinit(&snapshots->known);
    json_decref(snapshots->held_back);
    free(snapshots);
}

const struct daemon_part part_snapshots = {.start = snapshots_start,
                                           .reload = snapshots_reload,
                                           .changed = snapshots_changed,
                                           .status = snapshots_status,
                                           .metrics = snapshots_metrics,
                                           .stop = snapshots_stop,
                                           .destroy = snapshots_destroy};
