#include "client/file_list.h"
#include "client/follower.h"
#include "lib/base/file.h"

#include <poll.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    PAUSE_MS = 100,       /* between two scans, however many events come */
    RESCAN_MS = 30000,    /* for what inotify does not see, as on NFS */
    FIRST_RETRY_MS = 100, /* doubled after each failure */
    LAST_RETRY_MS = 5000,
};

struct folder_watch {
    const char *folder;
    struct sender sender;
    struct follower follower;
    struct file_list list;    /* of the last scan */
    struct followed *files;   /* beside it */
    struct string_set closed; /* paths whose writers have closed them since the last scan */
    VEC(char *) folders;      /* by inotify's number for them */
    int events, signals;
    bool binaries_sent;
};

static void watch_deinit(struct folder_watch *watch) {
    for (size_t i = 0; i < watch->folders.len; i++)
        free(watch->folders.at[i]);
    vec_deinit(&watch->folders);
    string_set_deinit(&watch->closed);
    connection_close(&watch->follower.connection);
    sender_deinit(&watch->sender);
    file_list_deinit(&watch->list);
    free(watch->files);
    fd_scoped(&watch->events);
    fd_scoped(&watch->signals);
}

static bool is_stopping(const struct folder_watch *watch, int wait_ms) {
    return poll(&(struct pollfd){.fd = watch->signals, .events = POLLIN}, 1, wait_ms) > 0;
}

static bool watch_folder(struct folder_watch *watch, const char *path, size_t len, struct err *err) {
    SCOPED(free_scoped) char *folder = strndup(path, len);
    if (!folder)
        return err_nomem(err);
    int number =
        inotify_add_watch(watch->events, folder, IN_ONLYDIR | IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVED_TO);
    if (number < 0)
        return err_errno(err, "cannot watch %s", folder);
    while (watch->folders.len <= (size_t)number)
        if (!vec_push(&watch->folders, NULL))
            return err_nomem(err);
    free(watch->folders.at[number]);
    watch->folders.at[number] = folder;
    folder = NULL;
    return true;
}

/* Lists the folder anew, and carries over what is known of the files that are still there. */
static bool scan(struct folder_watch *watch, struct err *err) {
    SCOPED(file_list_deinit) struct file_list list = {0};
    if (!watch_folder(watch, watch->folder, strlen(watch->folder), err) || !file_list_add(&list, watch->folder, err))
        return false;
    SCOPED(free_scoped) struct followed *files = calloc(list.files.len + 1, sizeof *files);
    if (!files)
        return err_nomem(err);
    for (size_t i = 0; i < list.files.len; i++) {
        const char *path = list.files.at[i].path;
        uint32_t known = string_set_find(&watch->list.paths, path, strlen(path));
        if (known != ID_NONE)
            files[i] = watch->files[known];
        else if (!watch_folder(watch, path, (size_t)(path_base(path) - path - 1), err))
            return false;
        if (string_set_find(&watch->closed, path, strlen(path)) != ID_NONE)
            files[i].finished = false, files[i].closed = true;
    }
    string_set_deinit(&watch->closed);
    file_list_deinit(&watch->list);
    free(watch->files);
    watch->list = list;
    watch->files = files;
    list = (struct file_list){0};
    files = NULL;
    return true;
}

/* *unfinished says that some file is worth another look soon. */
static bool send_new(struct folder_watch *watch, bool *unfinished, struct err *err) {
    if (!scan(watch, err))
        return false;
    for (size_t i = 0; i < watch->list.files.len && !is_stopping(watch, 0); i++) {
        if (!follower_visit(&watch->follower, watch->list.files.at[i].path, &watch->files[i], err))
            return false;
        *unfinished |= !watch->files[i].finished;
    }
    return true;
}

static bool take_event(struct folder_watch *watch, const struct inotify_event *event, struct err *err) {
    char path[PATH_MAX];
    uint32_t id;
    if (event->len == 0 || event->wd < 0 || (size_t)event->wd >= watch->folders.len || !watch->folders.at[event->wd])
        return true;
    if (!path_format(path, err, "%s/%s", watch->folders.at[event->wd], event->name))
        return false;
    if (event->mask & (IN_CLOSE_WRITE | IN_MOVED_TO))
        return string_set_add(&watch->closed, path, strlen(path), &id, err);
    id = string_set_find(&watch->list.paths, path, strlen(path));
    if (id != ID_NONE)
        watch->files[id].closed = false;
    struct err gone;
    if ((event->mask & IN_ISDIR) && event->name[0] != '.')
        watch_folder(watch, path, strlen(path), &gone);
    return true;
}

static bool wait_for_events(struct folder_watch *watch, int wait_ms, struct err *err) {
    _Alignas(struct inotify_event) char events[1 << 16];
    struct pollfd fds[] = {{.fd = watch->events, .events = POLLIN}, {.fd = watch->signals, .events = POLLIN}};
    poll(fds, COUNT_OF(fds), wait_ms);
    for (ssize_t len; (len = read(watch->events, events, sizeof events)) > 0;) {
        for (const char *at = events; at < events + len;) {
            const struct inotify_event *event = (const void *)at;
            if (!take_event(watch, event, err))
                return false;
            at += sizeof *event + event->len;
        }
    }
    return true;
}

static bool follow_folder(struct folder_watch *watch, struct err *err) {
    int retry_ms = 0;
    while (!is_stopping(watch, 0)) {
        bool unfinished = false;
        watch->binaries_sent =
            watch->binaries_sent || sender_send_binaries(&watch->sender, watch->follower.connection, err);
        if (!watch->binaries_sent && !err_is_retryable(err->cause))
            return false;
        if (watch->binaries_sent && send_new(watch, &unfinished, err)) {
            retry_ms = 0;
        } else {
            if (retry_ms == 0)
                command_say("%s (trying again)", err->msg);
            retry_ms = retry_ms == 0 ? FIRST_RETRY_MS : MIN(2 * retry_ms, LAST_RETRY_MS);
            watch->binaries_sent = false; /* the daemon may come back with an empty store */
        }
        if (!is_stopping(watch, retry_ms ? retry_ms : PAUSE_MS) &&
            !wait_for_events(watch, retry_ms || unfinished ? 0 : RESCAN_MS, err))
            return false;
    }
    return true;
}

static bool run_watch(const struct command *command, const struct invocation *invocation, struct err *err) {
    (void)command;
    if (invocation->operands.len != 1)
        return err_set(err, ERR_USAGE, "name one folder to watch");
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    signal(SIGIO, SIG_IGN); /* sent when a writer opens a file during the moment that we hold its lease */

    SCOPED(free_scoped) char *folder = realpath(invocation->operands.at[0], NULL);
    if (!folder)
        return err_errno(err, "cannot watch %s", invocation->operands.at[0]);
    SCOPED(watch_deinit) struct folder_watch watch = {
        .folder = folder,
        .follower = {.invocation = invocation,
                     .sender = &watch.sender,
                     .delete_sent = params_switch(&invocation->options, "delete")},
        .events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
        .signals = signalfd(-1, &stop, SFD_CLOEXEC),
    };
    if (watch.events < 0 || watch.signals < 0)
        return err_errno(err, "cannot watch %s", folder);
    return sender_init(&watch.sender, &invocation->options, err) &&
           connection_open(&invocation->options, &watch.follower.connection, err) && scan(&watch, err) &&
           follow_folder(&watch, err);
}

static const struct param_spec watch_params[] = {
    {.name = "delete", .help = "delete a file once all of it is acknowledged and its writer has closed it"},
    {0},
};

const struct command command_watch = {
    .name = "watch",
    .group = GROUP_SEND,
    .summary = "follow a folder, and send each dump that appears in it",
    .details =
        "It sends the dumps that are there, and then each new one as soon as it is complete, also from a MemProf "
        "file that grows. While the daemon is away it keeps trying. Either side can be restarted, and no dump "
        "counts twice. A refused file is reported and left in place. With --json it prints one line for each "
        "dump. SIGINT or SIGTERM ends it.",
    .operands = "DIR",
    .example = "memprofctl watch --service shop --binary /usr/bin/shop --delete /var/tmp/shop-heap",
    .options = {sender_params, watch_params},
    .run = run_watch,
};
