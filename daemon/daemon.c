#include "daemon/daemon.h"

#include "daemon/ingest/budget.h"
#include "daemon/log.h"
#include "daemon/state_folder.h"
#include "lib/base/state_layout.h"
#include "lib/store/store.h"
#include "lib/symbols/symbols.h"

#include <errno.h>

#define ROW(name) extern const struct daemon_part part_##name;
#include "parts.inc"
#undef ROW

static const struct daemon_part *const all_parts[] = {
#define ROW(name) &part_##name,
#include "parts.inc"
#undef ROW
};

bool daemon_check(const struct settings *settings, struct err *err) {
    for (size_t i = 0; i < COUNT_OF(all_parts); i++)
        if (all_parts[i]->check && !all_parts[i]->check(settings, err))
            return err_blame_user(err);
    return true;
}

static struct store_limits store_limits_of(const struct settings *settings) {
    return (struct store_limits){.retention_ms = settings->retention_ms,
                                 .keep_detail_ms = settings->keep_detail_ms,
                                 .max_bytes = settings->max_store_bytes,
                                 .max_series = settings->max_series,
                                 .cache_bytes = settings_cache_bytes(settings)};
}

static void limit_queries(struct daemon *daemon) {
    memory_pool_set_limit(&daemon->query_memory, settings_query_bytes(daemon->settings));
    memory_pool_set_limit(&daemon->fleet_memory, settings_query_bytes(daemon->settings));
}

static void limit_connections(struct daemon *daemon) {
    daemon->connections.max_connections = daemon->settings->max_connections;
    daemon->connections.spare_stalled = daemon->settings->idle_timeout_ms == 0;
}

static bool open_or_configure_symbols(struct daemon *daemon, struct err *err) {
    const struct settings *settings = daemon->settings;
    SCOPED(vec_scoped) VEC(const char *) paths = {0};
    size_t at = 0;
    do {
        if (!vec_push(&paths, params_next(&settings->values, "symbol-path", &at)))
            return err_nomem(err);
    } while (paths.at[paths.len - 1]);
    char dir[PATH_MAX];
    struct symbols_options options = {.dir = dir,
                                      .search_paths = paths.at,
                                      .debuginfod_urls = settings->debuginfod,
                                      .timeout_ms = settings->symbolizer_timeout_ms,
                                      .memory_bytes = settings->symbolizer_memory_bytes};
    if (!path_format(dir, err, "%s/" STATE_SYMBOLS, settings->state_dir))
        return false;
    return daemon->symbols ? symbols_configure(daemon->symbols, &options, err)
                           : symbols_open(&options, &daemon->symbols, err);
}

static bool start_parts(struct daemon *daemon, struct err *err) {
    if (!vec_reserve(&daemon->parts, COUNT_OF(all_parts)))
        return err_nomem(err);
    for (size_t i = 0; i < COUNT_OF(all_parts); i++) {
        void *self = NULL;
        bool started = all_parts[i]->start(daemon, &self, err);
        if (self)
            daemon->parts.at[daemon->parts.len++] = (struct running_part){all_parts[i], self};
        if (!started)
            return false;
    }
    return true;
}

static bool start(struct daemon *daemon, struct err *err) {
    const struct settings *settings = daemon->settings;
    struct store_options store = {
        .dir = settings->state_dir, .limits = store_limits_of(settings), .reserve_bytes = STORE_RESERVE_BYTES};
    size_t cores = settings->workers ? settings->workers : uv_available_parallelism();
    return state_folder_lock(settings->state_dir, &daemon->lock_fd, err) && store_open(&store, &daemon->store, err) &&
           open_or_configure_symbols(daemon, err) && workers_create(&daemon->loop, cores, &daemon->workers, err) &&
           budget_create(&daemon->loop, settings_in_flight_bytes(settings), &daemon->budget, err) &&
           start_parts(daemon, err);
}

bool daemon_create(struct settings *settings, struct daemon **out, struct err *err) {
    struct daemon *daemon = calloc(1, sizeof *daemon);
    if (!daemon)
        return err_nomem(err);
    int status = uv_loop_init(&daemon->loop);
    if (status != 0) {
        free(daemon);
        errno = -status;
        return err_errno(err, "cannot start the event loop");
    }
    uv_timer_init(&daemon->loop, &daemon->stop_deadline);
    uv_unref((uv_handle_t *)&daemon->stop_deadline);
    daemon->stop_deadline.data = daemon;
    daemon->settings = settings_retain(settings);
    daemon->query_memory = daemon->fleet_memory = (struct memory_pool)MEMORY_POOL_INIT;
    limit_queries(daemon);
    connection_table_init(&daemon->connections);
    limit_connections(daemon);
    daemon->lock_fd = -1;
    snprintf(daemon->instance.s, sizeof daemon->instance.s, "%08x%08x", arc4random(), arc4random());
    daemon->started_ms = time_now_ms();
    if (!start(daemon, err)) {
        daemon_destroy(daemon);
        return false;
    }
    *out = daemon;
    return true;
}

static void close_handle(uv_handle_t *handle, void *context) {
    (void)context;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

void daemon_destroy(struct daemon *daemon) {
    if (!daemon)
        return;
    if (!daemon->stopping)
        daemon_stop(daemon, false);
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    uv_walk(&daemon->loop, close_handle, NULL);
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    FOR_EACH_PART (daemon, running, destroy)
        running->part->destroy(running->self);
    vec_deinit(&daemon->parts);
    budget_destroy(daemon->budget);
    workers_destroy(daemon->workers);
    symbols_close(daemon->symbols);
    if (daemon->store)
        store_close(daemon->store);
    fd_scoped(&daemon->lock_fd);
    uv_loop_close(&daemon->loop);
    settings_release(daemon->settings);
    free(daemon);
}

void daemon_reload(struct daemon *daemon, struct settings *settings) {
    struct settings *old = daemon->settings;
    struct store_limits limits = store_limits_of(settings);
    struct err err;
    daemon->settings = settings_retain(settings);
    store_set_limits(daemon->store, &limits);
    limit_queries(daemon);
    limit_connections(daemon);
    budget_set_limit(daemon->budget, settings_in_flight_bytes(settings));
    if (!open_or_configure_symbols(daemon, &err))
        log_event(LEVEL_ERROR, "symbol settings not reloaded", "error", err.msg);
    FOR_EACH_PART (daemon, running, reload)
        running->part->reload(running->self);
    settings_release(old);
}

static void on_stop_deadline(uv_timer_t *timer) {
    daemon_stop(timer->data, true);
}

void daemon_stop(struct daemon *daemon, bool now) {
    if (daemon->stopping)
        log_event(LEVEL_WARNING, "dropping what is in flight", "connections", log_number(daemon->connections.open).s);
    if (now)
        uv_timer_stop(&daemon->stop_deadline);
    else
        uv_timer_start(&daemon->stop_deadline, on_stop_deadline, (uint64_t)daemon->settings->stop_timeout_ms, 0);
    FOR_EACH_PART (daemon, running, stop)
        running->part->stop(running->self, now);
    /* Only now, so that a transport could still start on the requests that it had received. */
    daemon->stopping = true;
}

void daemon_changed(struct daemon *daemon) {
    FOR_EACH_PART (daemon, running, changed)
        running->part->changed(running->self);
}

void daemon_note_write(struct daemon *daemon, const struct err *err) {
    if (!err && daemon->store_trouble.cause) {
        log_event(LEVEL_INFO, "store is writable again");
        daemon->store_trouble.cause = 0;
    } else if (err && (err->cause == ERR_UNAVAILABLE || err->cause == ERR_IO || err->cause == ERR_DAMAGED)) {
        if (!daemon->store_trouble.cause)
            log_event(LEVEL_ERROR, "cannot write the store", "error", err->msg);
        daemon->store_trouble = *err;
        daemon->store_trouble_ms = time_monotonic_ms();
    }
}
