#include "daemon/ask.h"

#include "daemon/log.h"
#include "daemon/monitor.h"
#include "daemon/snapshots/maker.h"
#include "daemon/state_folder.h"
#include "lib/commands/common/query.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct ask {
    struct daemon *daemon;
    struct settings *settings;
    reply_fn *on_reply;
    void *context;
    atomic_bool cancelled;
    struct work_item job;

    char *name;
    struct params params, snapshot_params;
    unsigned rights;
    bool is_aggregator, takes_peers;
    struct shard_state shard_state;
    json_t *status, *answer;
    struct reply reply;
    struct err err;
};

static bool run_into(struct ask *ask, FILE *body, struct err *err) {
    struct memory_pool *pool = ask->takes_peers ? &ask->daemon->fleet_memory : &ask->daemon->query_memory;
    SCOPED(reservation_release) struct reservation reservation = {.pool = pool, .cancelled = &ask->cancelled};
    struct query query = {.params = &ask->params,
                          .rights = ask->rights,
                          .store = ask->daemon->store,
                          .symbols = ask->daemon->symbols,
                          .now_ms = time_now_ms(),
                          .cancelled = &ask->cancelled,
                          .reservation = &reservation,
                          .state_dir = ask->settings->state_dir,
                          .snapshot_dir = ask->settings->snapshot_dir,
                          .snapshot_params = &ask->snapshot_params,
                          .daemon_status = ask->status,
                          .aggregator = ask->is_aggregator ? &ask->shard_state : NULL,
                          .delete_stream = ask->daemon->delete_stream,
                          .instance = ask->daemon->instance.s,
                          .peers = ask->daemon->peers,
                          .spool = ask->daemon->spool,
                          .body = body};
    json_decref(ask->answer);
    ask->answer = NULL;
    if (!not_cancelled(&ask->cancelled, err) || !query_run(ask->name, &query, &ask->answer, err))
        return false;
    if (!body)
        return true;
    if (!file_flush(body, "the spool file", err))
        return false;
    ask->reply.file_bytes = (uint64_t)ftello(body);
    ask->reply.file = fcntl(fileno(body), F_DUPFD_CLOEXEC, 0);
    return ask->reply.file >= 0 || err_errno(err, "cannot keep the spool file");
}

/* A file in memory that cannot grow past `max_bytes`; NULL if there is none to be had. */
static FILE *open_memory_spool(uint64_t max_bytes) {
    int fd = memfd_create("spool", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool ready = fd >= 0 && ftruncate(fd, (off_t)max_bytes) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) == 0;
    FILE *stream = ready ? fdopen(fd, "r+") : NULL;
    if (!stream)
        fd_scoped(&fd);
    return stream;
}

static bool run_for_file(struct ask *ask, struct err *err) {
    SCOPED(stream_scoped) FILE *disk = NULL;
    if (state_folder_spool(ask->settings->state_dir, &disk, err) && run_into(ask, disk, err))
        return true;
    if (disk && !ferror(disk))
        return false;
    /* Exports go on when the disk is full, as long as they fit in memory. If not, the disk's error is the one. */
    stream_scoped(&disk);
    disk = NULL;
    SCOPED(stream_scoped) FILE *memory = open_memory_spool(settings_in_flight_bytes(ask->settings));
    struct err second;
    return memory && run_into(ask, memory, &second);
}

static bool answer(struct ask *ask, struct err *err) {
    const struct query_command *command = query_find(ask->name);
    if (!snapshot_params_add(ask->settings, TIME_NONE, &ask->snapshot_params, err) ||
        !(command && command->gives_file ? run_for_file(ask, err) : run_into(ask, NULL, err)))
        return false;
    return json_write(ask->answer, JSON_COMPACT, &ask->reply.json, err);
}

static void run(void *context) {
    struct ask *ask = context;
    if (!answer(ask, &ask->err))
        ask->reply.err = &ask->err;
}

static void ask_destroy(struct ask *ask) {
    fd_scoped(&ask->reply.file);
    buf_deinit(&ask->reply.json);
    json_decref(ask->answer);
    json_decref(ask->status);
    params_deinit(&ask->params);
    params_deinit(&ask->snapshot_params);
    settings_release(ask->settings);
    free(ask->name);
    free(ask);
}

static void finish(void *context) {
    struct ask *ask = context;
    const struct err *err = ask->reply.err;
    const struct query_command *command = query_find(ask->name);
    bool ours = err && (err->cause == ERR_IO || err->cause == ERR_DAMAGED || err->cause == ERR_NOMEM);
    bool admin = (command && command->right == RIGHT_ADMIN) || json_is_true(json_object_get(ask->answer, "changed"));
    ask->daemon->counters.queries++;
    ask->daemon->counters.queries_failed += err != NULL;
    log_event(ours    ? LEVEL_ERROR
              : admin ? LEVEL_INFO
                      : LEVEL_DEBUG,
              err ? "query failed" : "query answered", "command", ask->name, "error", err ? err->msg : NULL);
    if (admin)
        daemon_changed(ask->daemon);
    ask->reply.answer = ask->answer;
    if (!ask->cancelled)
        ask->on_reply(ask->context, err ? &(struct reply){.err = err, .file = -1} : &ask->reply);
    ask_destroy(ask);
}

bool ask_start(struct daemon *daemon, const char *command, struct params *params, unsigned rights, reply_fn *on_reply,
               void *context, struct ask **out, struct err *err) {
    SCOPED(params_deinit) struct params taken = *params;
    *params = (struct params){0};
    struct ask *ask = malloc(sizeof *ask);
    if (!ask)
        return err_nomem(err);
    *ask = (struct ask){.daemon = daemon,
                        .settings = settings_retain(daemon->settings),
                        .on_reply = on_reply,
                        .context = context,
                        .job = {.run = run, .done = finish, .context = ask},
                        .name = strdup(command),
                        .params = taken,
                        .rights = rights,
                        .reply = {.file = -1}};
    taken = (struct params){0};
    FOR_EACH_PART (daemon, running, shard_state) {
        ask->is_aggregator = true;
        ask->shard_state = running->part->shard_state(running->self);
    }
    bool needs_status = strcmp(command, "status") == 0 || strcmp(command, "snapshots") == 0;
    if (!ask->name || (needs_status && !monitor_status(daemon, &ask->status, err))) {
        ask_destroy(ask);
        return err_nomem(err);
    }
    const struct query_command *known = query_find(command);
    ask->takes_peers = daemon->peers && known && query_takes_peers(known, &ask->params);
    /* It does not block, and a daemon whose workers are all busy must not seem to be away. */
    if (strcmp(command, "shard") == 0) {
        run(ask);
        workers_post(daemon->workers, &ask->job);
    } else {
        workers_submit(daemon->workers, ask->takes_peers ? POOL_FLEET : POOL_QUERY, &ask->job);
    }
    *out = ask;
    return true;
}

void ask_cancel(struct ask *ask) {
    if (ask)
        ask->cancelled = true;
}

bool ask_may_use_reserve(const char *command, unsigned rights) {
    return (rights & RIGHT_ADMIN) || strcmp(command, "status") == 0;
}

bool answer_require_whole(const json_t *answer, struct err *err) {
    const json_t *problem = json_object_get(answer, "missing_reason");
    return !json_is_string(problem) || err_set(err, ERR_UNAVAILABLE, "%s", json_string_value(problem));
}
