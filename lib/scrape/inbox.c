#include "lib/scrape/inbox.h"

#include "lib/base/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SOCKET_MODE = 0666, MAX_SILENT = 128 };

/* By edge, so that a connection which we lack a descriptor for does not keep us spinning. */
static bool watch(const struct inbox *inbox, int fd) {
    return epoll_ctl(inbox->events, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET}) == 0;
}

bool inbox_init(struct inbox *inbox, int folder, int events, struct err *err) {
    struct sockaddr_un address = sampler_socket_address(folder);
    inbox->events = events;
    inbox->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unlinkat(folder, SAMPLER_SOCKET_NAME, 0);
    if (inbox->listener < 0 || bind(inbox->listener, (const struct sockaddr *)&address, sizeof address) != 0 ||
        fchmodat(folder, SAMPLER_SOCKET_NAME, SOCKET_MODE, 0) != 0 ||
        listen(inbox->listener, ANNOUNCEMENT_BACKLOG) != 0 || !watch(inbox, inbox->listener))
        return err_errno(err, "cannot listen for samplers");
    return true;
}

void inbox_deinit(struct inbox *inbox) {
    fd_scoped(&inbox->listener);
    for (size_t i = 0; i < inbox->connections.len; i++)
        close(inbox->connections.at[i]);
    vec_deinit(&inbox->connections);
}

void received_deinit(struct received *received) {
    fd_scoped(&received->connection);
    for (size_t i = 0; i < received->file_count; i++)
        fd_scoped(&received->files[i]);
}

enum inbox_arrival { NOT_YET, ARRIVED, USELESS };

static enum inbox_arrival receive(int connection, struct received *out) {
    struct iovec content = {&out->message, sizeof out->message};
    ssize_t len = descriptors_receive(connection, content, out->files, COUNT_OF(out->files), &out->file_count);
    if (len < 0 && errno == EAGAIN)
        return NOT_YET;
    out->connection = connection;
    struct ucred sender;
    if (len != sizeof out->message ||
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &sender, &(socklen_t){sizeof sender}) != 0)
        return USELESS;
    out->pid = sender.pid;
    out->message.table[sizeof out->message.table - 1] = '\0';
    for (size_t i = 0; i < out->file_count; i++) {
        struct build_id *id = &out->message.files[i].build_id;
        *id = build_id_of(id->bytes, id->len);
    }
    return ARRIVED;
}

static void forget(struct inbox *inbox, size_t place) {
    int *at = &inbox->connections.at[place];
    epoll_ctl(inbox->events, EPOLL_CTL_DEL, *at, NULL);
    memmove(at, at + 1, (--inbox->connections.len - place) * sizeof *at);
}

/* The one that has been silent longest gives way. */
static void wait_for(struct inbox *inbox, int connection) {
    if (inbox->connections.len == MAX_SILENT) {
        int oldest = inbox->connections.at[0];
        forget(inbox, 0);
        close(oldest);
    }
    if (!watch(inbox, connection) || !vec_push(&inbox->connections, connection))
        close(connection);
}

bool inbox_receive(struct inbox *inbox, struct received *out) {
    for (size_t place = 0; place < inbox->connections.len;) {
        enum inbox_arrival arrival = receive(inbox->connections.at[place], out);
        if (arrival == NOT_YET)
            place++;
        else
            forget(inbox, place);
        if (arrival == ARRIVED)
            return true;
        if (arrival == USELESS)
            received_deinit(out);
    }
    for (int connection; (connection = accept4(inbox->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
        enum inbox_arrival arrival = receive(connection, out);
        if (arrival == ARRIVED)
            return true;
        if (arrival == NOT_YET)
            wait_for(inbox, connection);
        else
            received_deinit(out);
    }
    return false;
}
