#include "daemon/monitor.h"

#include "daemon/ingest/budget.h"
#include "lib/base/times.h"

struct figure {
    const char *name, *help;
    uint64_t value;
    bool counts;
};

struct figures {
    struct figure at[16];
};

static struct figures figures_of(const struct daemon *daemon) {
    const struct counters *counters = &daemon->counters;
    size_t resident_bytes = 0;
    uv_resident_set_memory(&resident_bytes);
    return (struct figures){{
        {"dumps_stored", "Dumps stored and acknowledged.", counters->dumps_stored, true},
        {"dumps_repeated", "Dumps that were stored already.", counters->dumps_repeated, true},
        {"dumps_refused", "Uploads that ended with a refused dump.", counters->dumps_refused, true},
        {"profiles_passed_over", "Profiles from Pyroscope's clients that were not of the heap.",
         counters->profiles_passed_over, true},
        {"dump_bytes", "Size of the stored dumps as they arrived.", counters->dump_bytes, true},
        {"commits", "Batches of dumps that shared one sync.", counters->commits, true},
        {"symbol_files", "Symbol files that were kept.", counters->symbol_files, true},
        {"queries", "Queries and exports that ended.", counters->queries, true},
        {"queries_failed", "Queries and exports that failed or were cancelled.", counters->queries_failed, true},
        {"connections_refused", "Clients turned away at max-connections.", daemon->connections.refused, true},
        {"connections_evicted", "Idle connections that were closed to make room.", daemon->connections.evicted, true},
        {"connections", "Open connections.", daemon->connections.open, false},
        {"in_flight_bytes", "Memory claimed by dumps on their way in.", budget_used_bytes(daemon->budget), false},
        {"senders_waiting", "Senders that wait for their share of memory-budget.", budget_waiting(daemon->budget),
         false},
        {"jobs", "Jobs that are queued or running on workers.", workers_busy(daemon->workers), false},
        {"resident_bytes", "The daemon's resident memory.", resident_bytes, false},
    }};
}

bool monitor_health(const struct daemon *daemon, struct err *err) {
    if (daemon->stopping)
        return err_set(err, ERR_UNAVAILABLE, "the daemon is stopping");
    /* Trouble that can pass is forgotten, or a load balancer would never send the dump that shows it is over. */
    const struct err *trouble = &daemon->store_trouble;
    if (!trouble->cause ||
        (trouble->cause != ERR_DAMAGED && time_monotonic_ms() - daemon->store_trouble_ms > MINUTE_MS))
        return true;
    *err = *trouble;
    return false;
}

void monitor_metric(struct buf *out, const char *name, const char *help, double value) {
    const char *suffix = strrchr(name, '_');
    const char *type = suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge";
    buf_printf(out, "# HELP memprofd_%s %s\n# TYPE memprofd_%s %s\nmemprofd_%s %.16g\n", name, help, name, type, name,
               value);
}

void monitor_metrics(const struct daemon *daemon, struct buf *out) {
    struct err problem;
    monitor_metric(out, "healthy", "1 if the daemon can store profiles.", monitor_health(daemon, &problem));
    monitor_metric(out, "start_time_seconds", "When the daemon started.", (double)daemon->started_ms / SECOND_MS);
    monitor_metric(out, "max_series", "The limit on active series, or 0 for none.",
                   (double)daemon->settings->max_series);
    struct figures figures = figures_of(daemon);
    for (const struct figure *figure = figures.at; figure < figures.at + COUNT_OF(figures.at); figure++) {
        struct short_text name;
        snprintf(name.s, sizeof name.s, "%s%s", figure->name, figure->counts ? "_total" : "");
        monitor_metric(out, name.s, figure->help, (double)figure->value);
    }
    FOR_EACH_PART (daemon, running, metrics)
        running->part->metrics(running->self, out);
}

bool monitor_status(const struct daemon *daemon, json_t **out, struct err *err) {
    struct err problem;
    bool healthy = monitor_health(daemon, &problem);
    json_auto_t *status =
        json_pack("{s:s, s:o, s:b, s:o, s:o, s:o, s:o, s:{}}", "version", MEMPROFD_VERSION, "started",
                  json_of_time(daemon->started_ms), "healthy", healthy, "problem",
                  json_of_text(healthy ? NULL : problem.msg), "state_dir", json_of_text(daemon->settings->state_dir),
                  "snapshot_dir", json_of_text(daemon->settings->snapshot_dir), "max_series",
                  json_of_u64(daemon->settings->max_series), "counters");
    if (!status)
        return err_nomem(err);
    struct figures figures = figures_of(daemon);
    for (const struct figure *figure = figures.at; figure < figures.at + COUNT_OF(figures.at); figure++)
        if (!json_put(json_object_get(status, "counters"), figure->name, json_of_u64(figure->value), err))
            return false;
    FOR_EACH_PART (daemon, running, status)
        if (!running->part->status(running->self, status, err))
            return false;
    *out = json_incref(status);
    return true;
}
