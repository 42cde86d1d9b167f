#include "client/run/local_daemon.h"

#include "lib/base/sampler_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum { FLUSH_MS = 10000 };

static int connect_to(const char *socket) {
    char path[PATH_MAX];
    if (access(socket, F_OK) != 0 || !sampler_folder_find(socket, path))
        return -1;
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), connection = sampler_connect(folder), why = errno;
    fd_scoped(&folder);
    errno = why;
    return connection;
}

bool local_daemon_is_there(const char *socket) {
    SCOPED(fd_scoped) int connection = connect_to(socket);
    return connection >= 0 || errno == EAGAIN;
}

static bool hears_within(int connection, int ms) {
    char sign;
    return poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, ms) == 1 && read(connection, &sign, 1) >= 0;
}

static bool request_flush(int connection, int patience_ms) {
    static const struct announcement request;
    return send(connection, &request, sizeof request, MSG_NOSIGNAL) > 0 && hears_within(connection, patience_ms);
}

bool local_daemon_answers(const char *socket, int patience_ms) {
    SCOPED(fd_scoped) int connection = connect_to(socket);
    return request_flush(connection, patience_ms);
}

bool local_daemon_flush(const char *socket, int patience_ms) {
    SCOPED(fd_scoped) int connection = connect_to(socket);
    return request_flush(connection, patience_ms) && hears_within(connection, MAX(patience_ms, FLUSH_MS));
}
