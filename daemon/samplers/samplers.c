/* Reads the tables of the programs that run under the sampler on this host. */
#include "daemon/log.h"
#include "daemon/monitor.h"
#include "daemon/samplers/feeder.h"
#include "daemon/socket/peer.h"
#include "daemon/task.h"
#include "lib/commands/common/query.h"
#include "lib/scrape/scraper.h"

#include <errno.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum { SOCKET_FOLDER_MODE = 0755 };

/* The scraper and the two lists are the worker's while the task runs. */
struct samplers {
    struct task task;
    struct feeder feeder;
    uv_poll_t poll;
    size_t process_count;

    struct scraper *scraper;
    struct scraped_list read, to_release;
    int64_t next_delay_ms;
};

static bool admits(void *context, uid_t owner, gid_t group) {
    const struct samplers *samplers = context;
    SCOPED(access_deinit) struct access access = {0};
    SCOPED(peer_deinit) struct peer peer = {.uid = owner};
    struct err err;
    if (!vec_push(&peer.groups, group) || !access_init(&access, samplers->task.settings, &err))
        return false;
    return access_rights(&access, &peer) & RIGHT_SEND ||
           (peer_add_users_groups(&peer, &err) && access_rights(&access, &peer) & RIGHT_SEND);
}

static void complain(void *context, const char *who, const struct err *err) {
    (void)context;
    log_event(LEVEL_WARNING, "table refused", "process", who, "cause", err_cause_name(err->cause), "error", err->msg);
}

static void warn(void *context, const struct envelope *names, const char *text) {
    (void)context;
    log_event(LEVEL_WARNING, "profile incomplete", "service", names->service, "process", names->process, "reason",
              text);
}

static void release_all(struct samplers *samplers, struct scraped_list *list) {
    for (struct scraped *scraped; (scraped = TAILQ_FIRST(list));) {
        TAILQ_REMOVE(list, scraped, link);
        scraper_release(samplers->scraper, scraped);
    }
}

static void run(void *context) {
    struct samplers *samplers = context;
    release_all(samplers, &samplers->to_release);
    samplers->next_delay_ms = scraper_step(samplers->scraper, &samplers->read);
}

static void on_settled(void *context) {
    struct samplers *samplers = context;
    if (!samplers->task.running)
        TAILQ_CONCAT(&samplers->to_release, &samplers->feeder.settled, link);
    task_schedule(&samplers->task, 0);
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    uv_poll_stop(poll);
    task_schedule(&((struct samplers *)poll->data)->task, 0);
}

static void done(void *context) {
    struct samplers *samplers = context;
    samplers->process_count = scraper_process_count(samplers->scraper);
    TAILQ_CONCAT(&samplers->to_release, &samplers->feeder.settled, link);
    if (samplers->task.stopping)
        return;
    feeder_add(&samplers->feeder, &samplers->read);
    uv_poll_start(&samplers->poll, UV_READABLE, on_readable);
    if (samplers->next_delay_ms != TIME_NONE)
        task_schedule(&samplers->task, samplers->next_delay_ms);
}

/* A socket that systemd passes in has the mode and group of its unit. */
static void read_socket_rights(const struct settings *settings, struct scraper_options *options) {
    struct stat status;
    bool inherited = sd_listen_fds(0) > 0 && stat(settings->socket, &status) == 0;
    options->socket_mode = inherited ? status.st_mode : (mode_t)settings->socket_mode;
    options->socket_group = inherited ? status.st_gid : getegid();
}

static bool open_scraper(struct samplers *samplers, struct daemon *daemon, struct err *err) {
    struct scraper_options options = {daemon->settings->socket, .admits = admits, .complain = complain, .warn = warn,
                                      .context = samplers};
    char folder[PATH_MAX];
    read_socket_rights(daemon->settings, &options);
    if (!path_format(folder, err, "%.*s.", (int)(path_base(options.socket) - options.socket), options.socket) ||
        !file_make_folders(folder, SOCKET_FOLDER_MODE, err) || !scraper_open(&options, &samplers->scraper, err))
        return false;
    errno = -uv_poll_init(&daemon->loop, &samplers->poll, scraper_fd(samplers->scraper));
    return !errno || err_errno(err, "cannot watch for samplers");
}

/* All else works without the folder, so that is no reason not to start. */
static bool samplers_start(struct daemon *daemon, void **self, struct err *err) {
    struct samplers *samplers = malloc(sizeof *samplers);
    if (!samplers)
        return err_nomem(err);
    *samplers = (struct samplers){.task = {.run = run, .done = done, .context = samplers, .pool = POOL_SCRAPE},
                                  .feeder = {.daemon = daemon, .on_settled = on_settled, .context = samplers}};
    if (!open_scraper(samplers, daemon, err)) {
        scraper_close(samplers->scraper);
        free(samplers);
        log_event(LEVEL_ERROR, "sampled programs cannot be read", "error", err->msg);
        return err->cause != ERR_NOMEM;
    }
    *self = samplers->poll.data = samplers;
    TAILQ_INIT(&samplers->read);
    TAILQ_INIT(&samplers->to_release);
    feeder_init(&samplers->feeder);
    task_init(&samplers->task, daemon);
    task_schedule(&samplers->task, 0);
    return true;
}

static bool samplers_status(void *self, json_t *status, struct err *err) {
    return json_put(status, "sampled_processes", json_of_u64(((const struct samplers *)self)->process_count), err);
}

static void samplers_metrics(void *self, struct buf *out) {
    monitor_metric(out, "sampled_processes", "Processes on this host whose tables are being read.",
                   (double)((const struct samplers *)self)->process_count);
}

static void samplers_stop(void *self, bool now) {
    struct samplers *samplers = self;
    uv_poll_stop(&samplers->poll);
    task_stop(&samplers->task, now);
    feeder_stop(&samplers->feeder, now);
}

static void samplers_destroy(void *self) {
    struct samplers *samplers = self;
    release_all(samplers, &samplers->to_release);
    release_all(samplers, &samplers->feeder.settled);
    scraper_close(samplers->scraper);
    task_deinit(&samplers->task);
    free(samplers);
}

const struct daemon_part part_samplers = {.start = samplers_start,
                                          .status = samplers_status,
                                          .metrics = samplers_metrics,
                                          .stop = samplers_stop,
                                          .destroy = samplers_destroy};
