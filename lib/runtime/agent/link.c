#include "lib/runtime/agent/link.h"

#include "lib/base/protobuf.h"
#include "lib/base/wire_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { HELLO_VERSION = 1, HELLO_SOFTWARE, HELLO_SEND_ONLY, HELLO_LASTING };
enum { CHUNK_SIZE = 1 };
enum { DAEMON_RECEIPT = 2, DAEMON_DONE = 4 };
enum { DONE_ERROR = 1, DONE_JSON_SIZE, DONE_HELD };
enum { ERROR_MESSAGE = 2, ERROR_RETRY = 4 };
enum { CHUNK_BYTES = 256 * 1024, SEND_BUFFER_BYTES = 4 << 20 };

void link_disconnect(struct link *link) {
    fd_scoped(&link->fd);
    link->fd = -1;
}

void link_deinit(struct link *link) {
    link_disconnect(link);
    message_deinit(&link->request);
    message_deinit(&link->framing);
    region_deinit(&link->input);
    region_deinit(&link->receipt);
}

bool link_is_unread(const struct link *link) {
    int bytes = 0;
    return ioctl(link->fd, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

static bool wait_for(struct link *link, int fd, short event, struct err *err) {
    for (int ms; !link->has_given_up && (ms = link->patience(link->context)) > 0;)
        if (poll(&(struct pollfd){.fd = fd, .events = event}, 1, ms) > 0)
            return true;
    link->has_given_up = true;
    return err_set(err, ERR_UNAVAILABLE, "the daemon is too slow to wait for");
}

static bool send_all(struct link *link, struct bytes bytes, struct err *err) {
    for (size_t done = 0; done < bytes.len;) {
        ssize_t sent = send(link->fd, bytes.data + done, bytes.len - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0) {
            done += (size_t)sent;
            link->moved_ms = time_monotonic_ms();
        } else if (errno != EAGAIN) {
            return err_errno(err, "cannot send to the daemon");
        } else if (!wait_for(link, link->fd, POLLOUT, err)) {
            return false;
        }
    }
    return true;
}

static bool send_message(struct link *link, struct message *message, struct err *err) {
    message_finish(message);
    return message->failed ? err_nomem(err) : send_all(link, region_bytes(&message->bytes), err);
}

static bool send_chunk(struct link *link, struct bytes bytes, struct err *err) {
    message_begin(&link->framing, CLIENT_CHUNK);
    message_number(&link->framing, CHUNK_SIZE, bytes.len);
    return send_message(link, &link->framing, err) && send_all(link, bytes, err);
}

/* Replaces *out by the next `len` bytes. */
static bool receive(struct link *link, uint64_t len, struct region *out, struct err *err) {
    out->len = 0;
    if (len > WIRE_MAX_MESSAGE_BYTES)
        return err_set(err, ERR_MALFORMED, "the daemon's answer is too long");
    if (!region_room(out, len))
        return err_nomem(err);
    while (out->len < len) {
        ssize_t got = recv(link->fd, out->data + out->len, len - out->len, MSG_DONTWAIT);
        if (got > 0) {
            out->len += (size_t)got;
            link->moved_ms = time_monotonic_ms();
        } else if (got == 0 || errno != EAGAIN) {
            return err_set(err, ERR_UNAVAILABLE, "the daemon closed the connection");
        } else if (!wait_for(link, link->fd, POLLIN, err)) {
            return false;
        }
    }
    return true;
}

/* It never waits: a full backlog is a failure. */
static bool connect_to(struct link *link, const char *path, struct err *err) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    SCOPED(fd_scoped) int long_path = -1;
    if (strlen(path) < sizeof address.sun_path)
        memcpy(address.sun_path, path, strlen(path));
    else
        snprintf(address.sun_path, sizeof address.sun_path, "/proc/thread-self/fd/%d",
                 long_path = open(path, O_PATH | O_CLOEXEC));
    link->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (link->fd < 0 || connect(link->fd, (const struct sockaddr *)&address, sizeof address) != 0)
        return err_errno(err, "cannot connect to %s", path);
    /* What fits there still arrives after the process has gone. The kernel caps it. */
    setsockopt(link->fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    message_begin(&link->framing, CLIENT_HELLO);
    message_number(&link->framing, HELLO_VERSION, WIRE_VERSION);
    message_text(&link->framing, HELLO_SOFTWARE, "memprofd-agent " MEMPROFD_VERSION);
    /* The connection outlasts a change of user, and must not carry root's rights past it. */
    message_number(&link->framing, HELLO_SEND_ONLY, true);
    message_number(&link->framing, HELLO_LASTING, link->is_lasting);
    return send_message(link, &link->framing, err);
}

static bool connect_through_relay(struct link *link) {
    struct err unused;
    SCOPED(fd_scoped) int request = link->relay ? relay_ask(link->relay) : -1;
    if (request >= 0 && wait_for(link, request, POLLIN, &unused))
        link->fd = relay_receive(request);
    return link->fd >= 0;
}

bool link_connect(struct link *link, struct err *err) {
    /* The daemon may have restarted, or have needed the place. */
    if (poll(&(struct pollfd){.fd = link->fd, .events = POLLRDHUP}, 1, 0) > 0)
        link_disconnect(link);
    link->is_denied = false;
    if (link->fd >= 0 || connect_to(link, runtime_socket(link->settings), err))
        return true;
    link_disconnect(link);
    if (connect_through_relay(link))
        return true;
    link->is_denied = err->cause == ERR_DENIED;
    return false;
}

static bool start_request(struct link *link, struct err *err) {
    link->refused = false;
    link->receipt.len = 0;
    link->held = SYMBOLS_NONE;
    return link_connect(link, err) && send_message(link, &link->request, err);
}

static bool read_error(struct link *link, struct cursor error, struct err *err) {
    struct bytes text = {error.base, 0};
    bool retry = false;
    for (struct protobuf_field field; cursor_left(&error);) {
        if (!protobuf_next(&error, &field, err))
            return false;
        if (field.number == ERROR_MESSAGE)
            text = protobuf_bytes(&field);
        retry |= field.number == ERROR_RETRY && field.value;
    }
    link->refused = !retry;
    return err_set(err, ERR_UNAVAILABLE, "the daemon says: %.*s", (int)text.len, text.data);
}

static bool read_done(struct link *link, struct cursor done, struct err *err) {
    uint64_t json_bytes = 0;
    for (struct protobuf_field field; cursor_left(&done);) {
        if (!protobuf_next(&done, &field, err))
            return false;
        if (field.number == DONE_ERROR)
            return read_error(link, field.body, err);
        if (field.number == DONE_JSON_SIZE)
            json_bytes = field.value;
        if (field.number == DONE_HELD)
            link->held = (enum symbol_quality)field.value;
    }
    return receive(link, json_bytes, &link->input, err);
}

static bool read_answer(struct link *link, struct err *err) {
    for (;;) {
        if (!receive(link, WIRE_LENGTH_BYTES, &link->input, err) ||
            !receive(link, load_u32le(link->input.data), &link->input, err))
            return false;
        struct cursor message = cursor_over(region_bytes(&link->input));
        for (struct protobuf_field field; cursor_left(&message);) {
            if (!protobuf_next(&message, &field, err))
                return false;
            if (field.number == DAEMON_DONE)
                return read_done(link, field.body, err);
            struct bytes body = protobuf_bytes(&field);
            if (field.number == DAEMON_RECEIPT && !region_append(&link->receipt, body.data, body.len, err))
                return false;
        }
    }
}

static bool end_request(struct link *link, bool sent, struct err *err) {
    message_begin(&link->framing, CLIENT_END);
    if (sent && send_message(link, &link->framing, err)) {
        /* Any answer that comes now is to an earlier request. */
        if (link->has_given_up)
            return err_set(err, ERR_UNAVAILABLE, "it waits in the socket for the daemon");
        if (read_answer(link, err))
            return true;
        if (link->has_given_up)
            return false;
    } else if (link->fd >= 0 && !link->has_given_up && shutdown(link->fd, SHUT_RD) == 0) {
        /* A daemon that refuses early says why before it hangs up. */
        struct err reason;
        if (!read_answer(link, &reason) && link->refused)
            *err = reason;
    }
    link_disconnect(link);
    return false;
}

bool link_send_bytes(struct link *link, const struct bytes *parts, size_t count, struct err *err) {
    bool sent = start_request(link, err);
    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; sent && at < parts[i].len; at += CHUNK_BYTES)
            sent = send_chunk(link, (struct bytes){parts[i].data + at, MIN(parts[i].len - at, CHUNK_BYTES)}, err);
    return end_request(link, sent, err);
}

bool link_send_file(struct link *link, int fd, uint64_t size, struct err *err) {
    bool sent = start_request(link, err);
    for (uint64_t at = 0; sent && at < size; at += CHUNK_BYTES) {
        link->input.len = 0;
        sent = region_read(&link->input, fd, at, MIN(size - at, CHUNK_BYTES), err) &&
               send_chunk(link, region_bytes(&link->input), err);
    }
    return end_request(link, sent, err);
}
