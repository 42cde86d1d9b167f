#include "lib/runtime/agent/relay.h"

#include "lib/base/descriptors.h"
#include "lib/base/file.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { REQUESTS_PER_TURN = 16, SECRET_WAIT_MS = 2 };

void relay_address_init(struct relay_address *address) {
    if (getrandom(address, sizeof *address, GRND_NONBLOCK) != sizeof *address)
        *address = (struct relay_address){0};
}

static int open_socket(const struct relay_address *address, struct sockaddr_un *name) {
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "memprofd-agent-%016" PRIx64, address->name);
    return address->name ? socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
}

static int keep_if(bool ok, int fd) {
    if (!ok)
        fd_scoped(&fd);
    return ok ? fd : -1;
}

int relay_listen(const struct relay_address *address) {
    struct sockaddr_un name;
    int fd = open_socket(address, &name);
    return keep_if(bind(fd, (struct sockaddr *)&name, sizeof name) == 0 && listen(fd, SOMAXCONN) == 0, fd);
}

static bool has_secret(int request, const struct relay_address *address) {
    uint64_t given[2];
    return poll(&(struct pollfd){.fd = request, .events = POLLIN}, 1, SECRET_WAIT_MS) > 0 &&
           recv(request, given, sizeof given, 0) == sizeof given &&
           ((given[0] ^ address->secret[0]) | (given[1] ^ address->secret[1])) == 0;
}

int relay_accept(int listener, const struct relay_address *address) {
    for (int tries = 0; tries < REQUESTS_PER_TURN; tries++) {
        int request = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (request < 0 || keep_if(has_secret(request, address), request) >= 0)
            return request;
    }
    return -1;
}

void relay_pass(int request, int connection) {
    (void)descriptors_send(request, (struct iovec){&(char){0}, 1}, &connection, 1);
}

int relay_ask(const struct relay_address *address) {
    struct sockaddr_un name;
    struct ucred listener;
    int fd = open_socket(address, &name);
    /* Once the master has gone, anybody can take its name. */
    return keep_if(connect(fd, (struct sockaddr *)&name, sizeof name) == 0 &&
                       getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &listener, &(socklen_t){sizeof listener}) == 0 &&
                       listener.uid == 0 && send(fd, address->secret, sizeof address->secret, MSG_NOSIGNAL) > 0,
                   fd);
}

int relay_receive(int request) {
    int connection;
    size_t count;
    descriptors_receive(request, (struct iovec){&(char){0}, 1}, &connection, 1, &count);
    return count ? connection : -1;
}
