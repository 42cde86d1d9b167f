/* The Unix socket: one that systemd passes in, or our own. */
#include "daemon/daemon.h"
#include "daemon/log.h"
#include "daemon/socket/link.h"
#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum { ACCEPTS_PER_TURN = 128, ACCEPT_RETRY_MS = 100, SOCKET_FOLDER_MODE = 0755 };

struct listener {
    struct links links;
    int socket;
    bool owns_path, polled;
    uv_poll_t poll;
    uv_timer_t retry;
};

static bool make_address(const char *path, struct sockaddr_un *out, struct err *err) {
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof out->sun_path)
        return err_set(err, ERR_USAGE, "socket: %s is longer than the %zu bytes that a socket's path may have", path,
                       sizeof out->sun_path - 1);
    memcpy(out->sun_path, path, strlen(path));
    return true;
}

static bool remove_if_stale(const struct sockaddr_un *address, struct err *err) {
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return err_set(err, ERR_IO, "%s exists and is not a socket", path);
    SCOPED(fd_scoped) int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe >= 0 && (connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN))
        return err_set(err, ERR_UNAVAILABLE, "the socket %s is in use by another program", path);
    return (errno == ECONNREFUSED && unlink(path) == 0) || err_errno(err, "cannot replace the socket %s", path);
}

static bool make_parent(const char *path, struct err *err) {
    char folder[PATH_MAX];
    return path_format(folder, err, "%.*s.", (int)(path_base(path) - path), path) &&
           file_make_folders(folder, SOCKET_FOLDER_MODE, err);
}

static bool open_own(struct listener *listener, const struct settings *settings, struct err *err) {
    struct sockaddr_un address;
    if (!make_address(settings->socket, &address, err) || !make_parent(settings->socket, err) ||
        !remove_if_stale(&address, err))
        return false;
    listener->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    listener->owns_path =
        listener->socket >= 0 && bind(listener->socket, (struct sockaddr *)&address, sizeof address) == 0;
    /* Nobody can connect before listen(), so the mode is in place in time. The kernel caps the backlog. */
    if (!listener->owns_path || chmod(settings->socket, (mode_t)settings->socket_mode) != 0 ||
        listen(listener->socket, INT_MAX) != 0)
        return err_errno(err, "cannot listen on %s", settings->socket);
    log_event(LEVEL_INFO, "listening", "socket", settings->socket);
    return true;
}

static bool open_socket(struct listener *listener, const struct settings *settings, struct err *err) {
    int inherited = sd_listen_fds(0);
    if (inherited <= 0)
        return open_own(listener, settings, err);
    if (inherited > 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, NULL, 0) <= 0)
        return err_set(err, ERR_USAGE, "socket activation must pass exactly one listening Unix stream socket");
    listener->socket = SD_LISTEN_FDS_START;
    log_event(LEVEL_INFO, "listening", "socket", "inherited");
    return true;
}

/* False, with errno set, once there is none or it cannot be had. */
static bool accept_some(struct listener *listener, uint64_t count) {
    for (; count > 0; count--) {
        int socket = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0)
            return false;
        links_add(&listener->links, socket);
    }
    return true;
}

static void start_accepting(uv_timer_t *retry);

static void on_connection(uv_poll_t *poll, int status, int events) {
    (void)events;
    struct listener *listener = poll->data;
    if ((accept_some(listener, ACCEPTS_PER_TURN) || errno == EAGAIN) && status == 0)
        return;
    /* Short of descriptors or memory. Clients wait in the backlog meanwhile. */
    log_event(LEVEL_WARNING, "cannot accept", "error", strerror(errno));
    uv_poll_stop(poll);
    uv_timer_start(&listener->retry, start_accepting, ACCEPT_RETRY_MS, 0);
}

static void start_accepting(uv_timer_t *retry) {
    struct listener *listener = retry->data;
    uv_poll_start(&listener->poll, UV_READABLE, on_connection);
}

static bool socket_check(const struct settings *settings, struct err *err) {
    SCOPED(access_deinit) struct access access = {0};
    struct sockaddr_un address;
    return make_address(settings->socket, &address, err) && access_init(&access, settings, err);
}

static bool socket_start(struct daemon *daemon, void **self, struct err *err) {
    struct listener *listener = *self = calloc(1, sizeof *listener);
    if (!listener)
        return err_nomem(err);
    listener->socket = -1;
    listener->links.daemon = daemon;
    TAILQ_INIT(&listener->links.open);
    uv_timer_init(&daemon->loop, &listener->retry);
    if (!access_init(&listener->links.access, daemon->settings, err) || !open_socket(listener, daemon->settings, err))
        return false;
    errno = -uv_poll_init(&daemon->loop, &listener->poll, listener->socket);
    if (errno)
        return err_errno(err, "cannot watch the socket");
    listener->polled = true;
    listener->poll.data = listener->retry.data = listener;
    start_accepting(&listener->retry);
    return true;
}

static void socket_reload(void *self) {
    struct listener *listener = self;
    SCOPED(access_deinit) struct access access = {0};
    struct err err;
    if (!access_init(&access, listener->links.daemon->settings, &err)) {
        log_event(LEVEL_ERROR, "rights not reloaded", "error", err.msg);
        return;
    }
    struct access old = listener->links.access;
    listener->links.access = access;
    access = old;
}

static void socket_stop(void *self, bool now) {
    struct listener *listener = self;
    const struct settings *settings = listener->links.daemon->settings;
    if (listener->owns_path)
        unlink(settings->socket);
    /* Those in the backlog may have sent a bare dump and left. An inherited socket keeps them for our successor. */
    if (listener->owns_path && listener->polled)
        accept_some(listener, settings->max_connections);
    if (listener->polled)
        uv_close((uv_handle_t *)&listener->poll, NULL);
    uv_timer_stop(&listener->retry);
    fd_scoped(&listener->socket);
    listener->socket = -1;
    listener->owns_path = listener->polled = false;
    links_stop(&listener->links, now);
}

static void socket_destroy(void *self) {
    struct listener *listener = self;
    access_deinit(&listener->links.access);
    free(listener);
}

const struct daemon_part part_socket = {.check = socket_check,
                                        .start = socket_start,
                                        .reload = socket_reload,
                                        .stop = socket_stop,
                                        .destroy = socket_destroy};
