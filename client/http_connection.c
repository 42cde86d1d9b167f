#include "client/http_connection.h"

#include "lib/remote/remote.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

struct http_connection {
    struct connection base;
    struct remote *remote;
};

static struct remote *remote_of(struct connection *connection) {
    return ((struct http_connection *)connection)->remote;
}

static ssize_t take(struct payload *rest, uint8_t *into, size_t room) {
    if (rest->head.len > 0) {
        size_t count = MIN(room, rest->head.len);
        memcpy(into, rest->head.data, count);
        rest->head = (struct bytes){rest->head.data + count, rest->head.len - count};
        return (ssize_t)count;
    }
    if (rest->len == PAYLOAD_TO_THE_END)
        return read(rest->fd, into, room);
    ssize_t count = pread(rest->fd, into, MIN(room, rest->len), (off_t)rest->offset);
    if (count > 0) {
        rest->offset += (size_t)count;
        rest->len -= (size_t)count;
    }
    return count;
}

/* `context` is a payload that shrinks to what is still to be sent. */
static bool read_payload(void *context, uint8_t *into, size_t room, size_t *got, struct err *err) {
    struct payload *rest = context;
    ssize_t count = TEMP_FAILURE_RETRY(take(rest, into, room));
    if (count < 0)
        return err_errno(err, "cannot read");
    *got = (size_t)count;
    if (rest->progress)
        rest->progress(rest->context, *got);
    return true;
}

static struct remote_file file_of(struct payload *rest) {
    uint64_t size = rest->len == PAYLOAD_TO_THE_END ? REMOTE_SIZE_UNKNOWN : rest->len;
    return (struct remote_file){.size = size, .read = read_payload, .context = rest};
}

static bool query(struct connection *connection, const char *command, const struct params *params, FILE *body,
                  json_t **answer, struct err *err) {
    return remote_query(remote_of(connection), command, params, body, answer, err);
}

static bool send_dumps(struct connection *connection, const struct envelope *envelope, const struct payload *payload,
                       receipt_fn *on_receipt, void *context, struct err *err) {
    struct payload rest = *payload;
    struct remote_file file = file_of(&rest);
    return remote_send_dumps(remote_of(connection), envelope, &file, on_receipt, context, err);
}

static bool send_symbols(struct connection *connection, const char *name, const struct build_id *part_of,
                         const struct payload *payload, json_t **answer, struct err *err) {
    struct payload rest = *payload;
    struct remote_file file = file_of(&rest);
    return remote_send_symbols(remote_of(connection), name, part_of, &file, answer, err);
}

static void destroy(struct connection *connection) {
    remote_close(remote_of(connection));
    free(connection);
}

bool http_connection_open(const char *url, const struct params *options, const atomic_bool *cancelled,
                          struct connection **out, struct err *err) {
    const char *ca_file = params_get(options, "ca-file");
    if (!ca_file)
        ca_file = getenv("MEMPROFD_CA_FILE");
    struct remote_options remote_options = {
        .url = url,
        .token_file = params_get(options, "token-file"),
        .token = getenv("MEMPROFD_TOKEN"),
        .ca_file = ca_file && *ca_file ? ca_file : NULL,
        .ca_setting = "--ca-file",
        .cancelled = cancelled,
    };
    struct http_connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return err_nomem(err);
    connection->base =
        (struct connection){.query = query, .send_dumps = send_dumps, .send_symbols = send_symbols, .destroy = destroy};
    if (!remote_open(&remote_options, &connection->remote, err)) {
        free(connection);
        return false;
    }
    *out = &connection->base;
    return true;
}
