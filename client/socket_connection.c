#include "client/socket_connection.h"

#include "lib/wire/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { SEND_BUFFER_BYTES = 4 << 20, CHUNK_BYTES = 16 << 20, PIECE_BYTES = 1 << 16, ANSWER_MAX_BYTES = 1 << 30 };

struct socket_connection {
    struct connection base;
    struct sockaddr_un address;
    int fd; /* -1 until it is needed; never blocks */
};

/* One request and its replies. Replies are read whenever they come, also while the request is still going out. */
struct socket_exchange {
    struct socket_connection *connection;
    struct buf outgoing;
    FILE *body;
    receipt_fn *on_receipt;
    void *context;
    json_t *answer;
    bool done;
};

static void disconnect(struct socket_connection *connection) {
    fd_scoped(&connection->fd);
    connection->fd = -1;
}

/* A connection whose request failed is in no known state. */
static void exchange_deinit(struct socket_exchange *exchange) {
    if (!exchange->done)
        disconnect(exchange->connection);
    buf_deinit(&exchange->outgoing);
    json_decref(exchange->answer);
}

static bool lost(const struct socket_exchange *exchange, struct err *err) {
    return err_set(err, ERR_UNAVAILABLE, "the daemon at %s closed the connection before it answered",
                   exchange->connection->address.sun_path);
}

static bool receive_bytes(struct socket_exchange *exchange, uint8_t *into, size_t len, struct err *err) {
    struct pollfd socket = {.fd = exchange->connection->fd, .events = POLLIN};
    while (len > 0) {
        ssize_t got = read(socket.fd, into, len);
        if (got > 0) {
            into += got;
            len -= (size_t)got;
        } else if (got == 0 || errno != EAGAIN || TEMP_FAILURE_RETRY(poll(&socket, 1, -1)) < 0) {
            return lost(exchange, err);
        }
    }
    return true;
}

static bool receive_body(struct socket_exchange *exchange, size_t len, struct err *err) {
    uint8_t piece[PIECE_BYTES];
    for (size_t step; len > 0; len -= step) {
        step = len < sizeof piece ? len : sizeof piece;
        if (!receive_bytes(exchange, piece, step, err))
            return false;
        if (exchange->body && fwrite(piece, step, 1, exchange->body) != 1)
            return err_errno(err, "cannot write the output");
    }
    return true;
}

static bool receive_done(struct socket_exchange *exchange, const Memprofd__Done *done, struct err *err) {
    if (done->error)
        return wire_read_error(done->error, err);
    if (done->json_size > ANSWER_MAX_BYTES)
        return err_set(err, ERR_LIMIT, "the daemon's answer is larger than %s", text_of_bytes(ANSWER_MAX_BYTES).s);
    SCOPED(free_scoped) uint8_t *text = malloc(done->json_size + 1);
    if (!text)
        return err_nomem(err);
    if (!receive_bytes(exchange, text, done->json_size, err))
        return false;
    exchange->done = true;
    if (!done->json_size)
        return (exchange->answer = json_object()) || err_nomem(err);
    return json_parse((struct bytes){text, done->json_size}, &exchange->answer, err) ||
           err_prefix(err, "cannot read the daemon's answer");
}

static bool receive_message(struct socket_exchange *exchange, struct err *err) {
    uint8_t prefix[WIRE_LENGTH_BYTES];
    uint32_t len;
    if (!receive_bytes(exchange, prefix, sizeof prefix, err) || !wire_length(prefix, &len, err))
        return false;
    SCOPED(free_scoped) uint8_t *bytes = malloc(len + 1);
    if (!bytes)
        return err_nomem(err);
    if (!receive_bytes(exchange, bytes, len, err))
        return false;
    Memprofd__DaemonMessage *message = memprofd__daemon_message__unpack(NULL, len, bytes);
    if (!message)
        return err_set(err, ERR_MALFORMED, "%s does not speak memprofd's protocol",
                       exchange->connection->address.sun_path);
    bool ok = true;
    if (message->kind_case == MEMPROFD__DAEMON_MESSAGE__KIND_RECEIPT && exchange->on_receipt)
        exchange->on_receipt(exchange->context, message->receipt);
    else if (message->kind_case == MEMPROFD__DAEMON_MESSAGE__KIND_CHUNK)
        ok = receive_body(exchange, message->chunk->size, err);
    else if (message->kind_case == MEMPROFD__DAEMON_MESSAGE__KIND_DONE)
        ok = receive_done(exchange, message->done, err);
    memprofd__daemon_message__free_unpacked(message, NULL);
    return ok;
}

static bool receive_rest(struct socket_exchange *exchange, struct err *err) {
    while (!exchange->done)
        if (!receive_message(exchange, err))
            return false;
    return true;
}

/* Waits until `fd` is ready for `events`, and takes the daemon's messages meanwhile. */
static bool wait_for(struct socket_exchange *exchange, int fd, short events, struct err *err) {
    for (;;) {
        struct pollfd fds[] = {{.fd = exchange->connection->fd, .events = POLLIN}, {.fd = fd, .events = events}};
        if (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) < 0)
            return err_errno(err, "cannot wait for the daemon");
        if (!fds[0].revents)
            return true;
        if (!receive_message(exchange, err))
            return false;
    }
}

/* After a write that failed: true if it is worth another try. A daemon that hung up has usually said why. */
static bool recover_write(struct socket_exchange *exchange, struct err *err) {
    if (errno == EAGAIN)
        return wait_for(exchange, exchange->connection->fd, POLLOUT, err);
    if (errno != EPIPE && errno != ECONNRESET)
        return err_errno(err, "cannot send");
    return receive_rest(exchange, err) && lost(exchange, err);
}

static bool flush_outgoing(struct socket_exchange *exchange, struct err *err) {
    struct buf *outgoing = &exchange->outgoing;
    if (!buf_ok(outgoing, err))
        return false;
    for (size_t at = 0; at < outgoing->len;) {
        ssize_t sent = send(exchange->connection->fd, outgoing->data + at, outgoing->len - at, MSG_NOSIGNAL);
        if (sent >= 0)
            at += (size_t)sent;
        else if (!recover_write(exchange, err))
            return false;
    }
    outgoing->len = 0;
    return true;
}

#define QUEUE(exchange, KIND, member, pointer)                                                                         \
    do {                                                                                                               \
        Memprofd__ClientMessage message = MEMPROFD__CLIENT_MESSAGE__INIT;                                              \
        message.kind_case = MEMPROFD__CLIENT_MESSAGE__KIND_##KIND;                                                     \
        message.member = (pointer);                                                                                    \
        wire_append(&(exchange)->outgoing, &message.base);                                                             \
    } while (0)

static bool begin(struct socket_exchange *exchange, struct err *err) {
    struct socket_connection *connection = exchange->connection;
    /* The daemon says nothing between requests, so anything to read means that it has closed an idle connection. */
    if (connection->fd >= 0 && poll(&(struct pollfd){.fd = connection->fd, .events = POLLIN}, 1, 0) == 0)
        return true;
    disconnect(connection);
    connection->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection->fd < 0 ||
        connect(connection->fd, (struct sockaddr *)&connection->address, sizeof connection->address) != 0 ||
        fcntl(connection->fd, F_SETFL, O_NONBLOCK) != 0) {
        err_fill_errno(err, "cannot connect to %s", connection->address.sun_path);
        if (err->cause == ERR_DENIED)
            return err_set(err, ERR_DENIED, "%s; are you in the socket's group? Joining it counts from the next login",
                           err->msg);
        return err_set(err, ERR_UNAVAILABLE, "%s; is memprofd running?", err->msg);
    }
    setsockopt(connection->fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    Memprofd__Hello hello = MEMPROFD__HELLO__INIT;
    hello.version = WIRE_VERSION;
    hello.software = "memprofctl " MEMPROFD_VERSION;
    QUEUE(exchange, HELLO, hello, &hello);
    return true;
}

static void queue_chunk(struct socket_exchange *exchange, size_t size) {
    Memprofd__Chunk chunk = MEMPROFD__CHUNK__INIT;
    chunk.size = (uint32_t)size;
    QUEUE(exchange, CHUNK, chunk, &chunk);
}

static void report(const struct payload *payload, size_t bytes) {
    if (payload->progress)
        payload->progress(payload->context, bytes);
}

/* sendfile() has no MSG_NOSIGNAL, and SIGPIPE should still end us when it is standard output that was closed. */
static ssize_t sendfile_quietly(int socket, int fd, off_t *offset, size_t len) {
    sigset_t pipe_only, before;
    sigemptyset(&pipe_only);
    sigaddset(&pipe_only, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_only, &before);
    ssize_t sent = sendfile(socket, fd, offset, len);
    int number = errno;
    sigtimedwait(&pipe_only, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = number;
    return sent;
}

static bool send_file(struct socket_exchange *exchange, const struct payload *payload, struct err *err) {
    off_t offset = (off_t)payload->offset;
    size_t chunk_left = 0;
    for (uint64_t left = payload->len; left > 0;) {
        if (chunk_left == 0) {
            chunk_left = left < CHUNK_BYTES ? left : CHUNK_BYTES;
            queue_chunk(exchange, chunk_left);
            if (!flush_outgoing(exchange, err))
                return false;
        }
        ssize_t sent = sendfile_quietly(exchange->connection->fd, payload->fd, &offset, chunk_left);
        if (sent == 0)
            return err_at(err, ERR_TRUNCATED, (uint64_t)offset, "the file shrank while it was being sent");
        if (sent < 0 && !recover_write(exchange, err))
            return false;
        if (sent > 0) {
            left -= (size_t)sent;
            chunk_left -= (size_t)sent;
            report(payload, (size_t)sent);
        }
    }
    return true;
}

static bool send_piece(struct socket_exchange *exchange, const struct payload *payload, struct bytes piece,
                       struct err *err) {
    queue_chunk(exchange, piece.len);
    buf_append(&exchange->outgoing, piece.data, piece.len);
    report(payload, piece.len);
    return flush_outgoing(exchange, err);
}

static bool send_pipe(struct socket_exchange *exchange, const struct payload *payload, struct err *err) {
    uint8_t room[PIECE_BYTES];
    if (payload->head.len > 0 && !send_piece(exchange, payload, payload->head, err))
        return false;
    while (wait_for(exchange, payload->fd, POLLIN, err)) {
        ssize_t got = TEMP_FAILURE_RETRY(read(payload->fd, room, sizeof room));
        if (got <= 0)
            return got == 0 || err_errno(err, "cannot read");
        if (!send_piece(exchange, payload, (struct bytes){room, (size_t)got}, err))
            return false;
    }
    return false;
}

/* Sends what is queued and the payload, if there is one, and waits for the end. `answer` may be NULL. */
static bool finish(struct socket_exchange *exchange, const struct payload *payload, json_t **answer, struct err *err) {
    if (payload) {
        Memprofd__End end = MEMPROFD__END__INIT;
        if (!(payload->len == PAYLOAD_TO_THE_END ? send_pipe : send_file)(exchange, payload, err))
            return false;
        QUEUE(exchange, END, end, &end);
    }
    if (!flush_outgoing(exchange, err) || !receive_rest(exchange, err))
        return false;
    if (answer)
        *answer = json_incref(exchange->answer);
    return true;
}

static uint64_t stated_size(const struct payload *payload) {
    return payload->len == PAYLOAD_TO_THE_END ? 0 : payload->len;
}

static bool query(struct connection *base, const char *command, const struct params *params, FILE *body,
                  json_t **answer, struct err *err) {
    SCOPED(exchange_deinit) struct socket_exchange exchange = {.connection = (struct socket_connection *)base,
                                                               .body = body};
    size_t count = params ? params->items.len : 0;
    SCOPED(free_scoped) Memprofd__Parameter *items = calloc(count + 1, sizeof *items);
    SCOPED(free_scoped) Memprofd__Parameter **pointers = calloc(count + 1, sizeof(Memprofd__Parameter *));
    if (!items || !pointers)
        return err_nomem(err);
    for (size_t i = 0; i < count; i++) {
        memprofd__parameter__init(pointers[i] = &items[i]);
        items[i].name = (char *)params->items.at[i].name;
        items[i].value = (char *)params->items.at[i].value;
    }
    Memprofd__Query request = MEMPROFD__QUERY__INIT;
    request.command = (char *)command;
    request.n_parameters = count;
    request.parameters = pointers;
    if (!begin(&exchange, err))
        return false;
    QUEUE(&exchange, QUERY, query, &request);
    return finish(&exchange, NULL, answer, err);
}

static bool send_dumps(struct connection *base, const struct envelope *envelope, const struct payload *payload,
                       receipt_fn *on_receipt, void *context, struct err *err) {
    SCOPED(exchange_deinit) struct socket_exchange exchange = {
        .connection = (struct socket_connection *)base, .on_receipt = on_receipt, .context = context};
    SCOPED(wire_envelope_deinit) struct wire_envelope wire = {0};
    if (!wire_envelope_init(&wire, envelope, err) || !begin(&exchange, err))
        return false;
    Memprofd__Upload request = MEMPROFD__UPLOAD__INIT;
    request.envelope = &wire.message;
    request.size = stated_size(payload);
    QUEUE(&exchange, UPLOAD, upload, &request);
    return finish(&exchange, payload, NULL, err);
}

static bool send_symbols(struct connection *base, const char *name, const struct build_id *part_of,
                         const struct payload *payload, json_t **answer, struct err *err) {
    SCOPED(exchange_deinit) struct socket_exchange exchange = {.connection = (struct socket_connection *)base};
    if (!begin(&exchange, err))
        return false;
    Memprofd__SymbolFile request = MEMPROFD__SYMBOL_FILE__INIT;
    request.name = (char *)name;
    request.size = stated_size(payload);
    if (part_of)
        request.part_of = wire_build_id(part_of);
    QUEUE(&exchange, SYMBOL_FILE, symbol_file, &request);
    return finish(&exchange, payload, answer, err);
}

static void destroy(struct connection *base) {
    disconnect((struct socket_connection *)base);
    free(base);
}

bool socket_connection_create(const char *path, struct connection **out, struct err *err) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path[0] || strlen(path) >= sizeof address.sun_path)
        return err_set(err, ERR_USAGE, "--socket: a socket's path has 1 to %zu bytes, and \"%s\" has %zu",
                       sizeof address.sun_path - 1, path, strlen(path));
    memcpy(address.sun_path, path, strlen(path));
    struct socket_connection *connection = malloc(sizeof *connection);
    if (!connection)
        return err_nomem(err);
    *connection = (struct socket_connection){
        .base = {.query = query, .send_dumps = send_dumps, .send_symbols = send_symbols, .destroy = destroy},
        .address = address,
        .fd = -1,
    };
    *out = &connection->base;
    return true;
}
