#include "lib/runtime/agent/link.h"

#include "lib/base/wire_socket.h"
#include "lib/decode/protobuf.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { HELLO_VERSION = 1, HELLO_SOFTWARE };
enum { CHUNK_SIZE = 1 };
enum { DAEMON_RECEIPT = 2, DAEMON_DONE = 4 };
enum { DONE_ERROR = 1, DONE_JSON_SIZE };
enum { ERROR_MESSAGE = 2, ERROR_RETRY = 4 };
enum { PATIENCE_SECONDS = 60, CHUNK_BYTES = 256 * 1024 };

static void disconnect(struct link *link) {
    fd_scoped(&link->fd);
    link->fd = -1;
}

void link_deinit(struct link *link) {
    disconnect(link);
    message_deinit(&link->request);
    message_deinit(&link->framing);
    region_deinit(&link->input);
    region_deinit(&link->receipt);
    region_deinit(&link->answer);
}

static bool send_all(const struct link *link, struct bytes bytes, struct err *err) {
    for (size_t done = 0; done < bytes.len;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(link->fd, bytes.data + done, bytes.len - done, MSG_NOSIGNAL));
        if (sent < 0)
            return err_errno(err, "cannot send to the daemon");
        done += (size_t)sent;
    }
    return true;
}

static bool send_message(const struct link *link, struct message *message, struct err *err) {
    message_finish(message);
    return message->failed ? err_nomem(err) : send_all(link, region_bytes(&message->bytes), err);
}

static bool send_chunk(struct link *link, struct bytes bytes, struct err *err) {
    message_begin(&link->framing, CLIENT_CHUNK);
    message_number(&link->framing, CHUNK_SIZE, bytes.len);
    return send_message(link, &link->framing, err) && send_all(link, bytes, err);
}

/* Replaces *out by the next `len` bytes. */
static bool receive(const struct link *link, uint64_t len, struct region *out, struct err *err) {
    out->len = 0;
    if (len > WIRE_MAX_MESSAGE_BYTES)
        return err_set(err, ERR_MALFORMED, "the daemon's answer is too long");
    if (!region_room(out, len))
        return err_nomem(err);
    while (out->len < len) {
        ssize_t got = TEMP_FAILURE_RETRY(recv(link->fd, out->data + out->len, len - out->len, 0));
        if (got <= 0)
            return got ? err_errno(err, "the daemon does not answer")
                       : err_set(err, ERR_UNAVAILABLE, "the daemon closed the connection");
        out->len += (size_t)got;
    }
    return true;
}

static bool connect_to(struct link *link, const char *path, struct err *err) {
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    SCOPED(fd_scoped) int long_path = -1;
    if (strlen(path) < sizeof address.sun_path)
        memcpy(address.sun_path, path, strlen(path));
    else
        snprintf(address.sun_path, sizeof address.sun_path, "/proc/thread-self/fd/%d",
                 long_path = open(path, O_PATH | O_CLOEXEC));
    link->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (link->fd < 0 || setsockopt(link->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
        setsockopt(link->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        connect(link->fd, (const struct sockaddr *)&address, sizeof address) != 0)
        return err_errno(err, "cannot connect to %s", path);
    message_begin(&link->framing, CLIENT_HELLO);
    message_number(&link->framing, HELLO_VERSION, WIRE_VERSION);
    message_text(&link->framing, HELLO_SOFTWARE, "memprofd-agent " MEMPROFD_VERSION);
    return send_message(link, &link->framing, err);
}

static bool start_request(struct link *link, struct err *err) {
    const struct runtime_settings *settings = link->settings;
    link->refused = false;
    link->receipt.len = link->answer.len = 0;
    if (link->fd < 0 && !connect_to(link, runtime_socket(settings), err))
        return false;
    return send_message(link, &link->request, err);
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
    }
    return receive(link, json_bytes, &link->answer, err);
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
        if (read_answer(link, err))
            return true;
    } else if (link->fd >= 0 && shutdown(link->fd, SHUT_RD) == 0) {
        /* A daemon that refuses early says why before it hangs up. */
        struct err reason;
        if (!read_answer(link, &reason) && link->refused)
            *err = reason;
    }
    disconnect(link);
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
