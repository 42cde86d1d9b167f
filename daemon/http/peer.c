#include "daemon/http/peer.h"

#include "daemon/http/respond.h"
#include "daemon/http/routes.h"
#include "lib/base/times.h"

#include <inttypes.h>

enum {
    /* A body, in either direction, must move this far in each request-timeout. */
    STRIDE_BYTES = 64 << 10,
    /* Closing under a client that is still sending would lose it the refusal, so it gets this long to notice. */
    LINGER_MS = 5000,
    SURPLUS_CONNECTIONS = 64,
};

static const struct settings *settings_of(const struct peer *peer) {
    return peer->server->daemon->settings;
}

static void on_deadline(uv_timer_t *timer) {
    struct peer *peer = timer->data;
    if (peer->phase != PEER_BODY) {
        peer_cut(peer);
        return;
    }
    struct err err;
    err_fill(&err, ERR_UNAVAILABLE, ERR_NO_OFFSET, "the request is too slow: less than %s came in %s (request-timeout)",
             text_of_bytes(STRIDE_BYTES).s, text_of_duration((double)settings_of(peer)->request_timeout_ms).s);
    respond_error_as(&peer->request, MHD_HTTP_REQUEST_TIMEOUT, &err, NULL);
}

/* 0 is no deadline. */
static void set_deadline(struct peer *peer, int64_t after_ms) {
    peer->stride_bytes = 0;
    if (peer->surplus)
        after_ms = LINGER_MS;
    if (after_ms > 0)
        uv_timer_start(&peer->deadline, on_deadline, (uint64_t)after_ms, 0);
    else
        uv_timer_stop(&peer->deadline);
}

static void end_request(struct peer *peer) {
    request_deinit(&peer->request);
    peer->request = (struct request){.peer = peer, .daemon = peer->server->daemon};
    if (peer->response)
        MHD_destroy_response(peer->response);
    peer->response = NULL;
}

/* libmicrohttpd does not watch a suspended connection. Of any other it misses an end that arrives together with the
 * last bytes, as it takes a short read to mean that there is no more, and then waits for a new event. */
static void on_hangup(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct peer *peer = poll->data;
    char next;
    if (peer->suspended && peer->phase == PEER_ASKED && peer->request.route->ends_with_client) {
        peer_cut(peer);
    } else if (peer->suspended || peer->phase == PEER_ANSWERING) {
        uv_poll_stop(poll); /* until it reads again */
    } else if (recv(peer->fd, &next, 1, MSG_PEEK | MSG_DONTWAIT) <= 0) {
        uv_poll_stop(poll);
        shutdown(peer->fd, SHUT_RD); /* which is such an event */
    }
}

static void watch_for_hangup(struct peer *peer) {
    if (!uv_is_active((uv_handle_t *)&peer->hangup))
        uv_poll_start(&peer->hangup, UV_DISCONNECT, on_hangup);
}

void peer_suspend(struct peer *peer) {
    if (!peer->suspended)
        MHD_suspend_connection(peer->connection);
    peer->suspended = true;
    uv_timer_stop(&peer->deadline);
}

void peer_resume(struct peer *peer) {
    if (!peer->suspended)
        return;
    peer->suspended = false;
    watch_for_hangup(peer);
    set_deadline(peer, settings_of(peer)->request_timeout_ms);
    MHD_resume_connection(peer->connection);
    http_server_wake(peer->server);
}

void peer_cut(struct peer *peer) {
    peer->phase = PEER_LEAVING;
    shutdown(peer->fd, SHUT_RDWR);
    peer_resume(peer);
}

void peer_respond(struct peer *peer, unsigned status, struct MHD_Response *response, uint64_t bytes) {
    peer->status = status;
    peer->response = response;
    peer->response_bytes = bytes;
    if (response)
        peer_resume(peer);
    else
        peer_cut(peer);
}

bool peer_is_sending(const struct peer *peer) {
    if (peer->phase != PEER_HEADERS)
        return peer->phase == PEER_BODY;
    return request_has_body(&peer->request) && !request_header(&peer->request, MHD_HTTP_HEADER_EXPECT);
}

static void *session_of(const struct peer *peer) {
    return MHD_get_connection_info(peer->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
}

void peer_interrupt(struct peer *peer, struct bytes response) {
    /* Nothing else is being sent, so the socket has room for any but a huge response. */
    while (response.len > 0) {
        ssize_t sent = peer->identity ? identity_send(session_of(peer), response)
                                      : send(peer->fd, response.data, response.len, MSG_NOSIGNAL);
        if (sent <= 0) {
            peer_cut(peer);
            return;
        }
        response = (struct bytes){response.data + sent, response.len - (size_t)sent};
    }
    peer->phase = PEER_LEAVING;
    peer_resume(peer);
    set_deadline(peer, LINGER_MS);
}

static bool is_past_limit(const struct daemon *daemon, uint64_t spare) {
    uint64_t limit = daemon->settings->max_connections;
    return limit && daemon->counters.connections >= limit + spare;
}

enum MHD_Result peer_on_accept(void *context, const struct sockaddr *address, socklen_t len) {
    (void)address, (void)len;
    struct daemon *daemon = ((struct http_server *)context)->daemon;
    daemon->counters.connections_refused += is_past_limit(daemon, 0);
    return is_past_limit(daemon, SURPLUS_CONNECTIONS) ? MHD_NO : MHD_YES;
}

static struct peer *peer_create(struct http_server *server, struct MHD_Connection *connection) {
    struct daemon *daemon = server->daemon;
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct peer *peer = calloc(1, sizeof *peer);
    if (!peer || uv_poll_init(&daemon->loop, &peer->hangup, fd) < 0) {
        free(peer);
        shutdown(fd, SHUT_RDWR);
        return NULL;
    }
    uv_timer_init(&daemon->loop, &peer->deadline);
    peer->hangup.data = peer->deadline.data = peer;
    peer->open_handles = 2;
    peer->server = server;
    peer->connection = connection;
    peer->fd = fd;
    peer->surplus = is_past_limit(daemon, 0);
    daemon->counters.connections++;
    LIST_INSERT_HEAD(&server->peers, peer, link);
    end_request(peer);
    watch_for_hangup(peer);
    set_deadline(peer, daemon->settings->request_timeout_ms);
    if (server->identity) {
        peer->identity = identity_retain(server->identity);
        if (!identity_present(peer->identity, session_of(peer)))
            peer_cut(peer);
    }
    return peer;
}

static void on_closed(uv_handle_t *handle) {
    struct peer *peer = handle->data;
    if (--peer->open_handles > 0)
        return;
    identity_release(&peer->identity);
    free(peer);
}

static void peer_destroy(struct peer *peer) {
    end_request(peer);
    LIST_REMOVE(peer, link);
    peer->server->daemon->counters.connections--;
    uv_close((uv_handle_t *)&peer->hangup, on_closed);
    uv_close((uv_handle_t *)&peer->deadline, on_closed);
}

void peer_on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                        enum MHD_ConnectionNotificationCode code) {
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *socket_context = peer_create(context, connection);
    else if (*socket_context)
        peer_destroy(*socket_context);
}

void *peer_on_target(void *context, const char *target, struct MHD_Connection *connection) {
    (void)context;
    struct peer *peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!peer || peer->phase != PEER_IDLE)
        return NULL;
    peer->phase = PEER_HEADERS;
    set_deadline(peer, settings_of(peer)->request_timeout_ms);
    /* Our own reading of the query keeps the order of repeated parameters, and notices a NUL. */
    peer->request.query = strdup(strchrnul(target, '?'));
    return peer->request.query ? peer : NULL;
}

static void begin(struct peer *peer, const char *method, const char *path) {
    const struct settings *settings = settings_of(peer);
    int64_t idle_s = (settings->idle_timeout_ms + SECOND_MS - 1) / SECOND_MS;
    MHD_set_connection_option(peer->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              (unsigned)(idle_s < INT_MAX ? idle_s : INT_MAX));
    peer->request.method = method;
    peer->request.path = path;
    if (peer->surplus) {
        struct err err;
        err_fill(&err, ERR_UNAVAILABLE, ERR_NO_OFFSET, "the daemon has %" PRIu64 " connections open (max-connections)",
                 settings->max_connections);
        respond_error(&peer->request, &err);
    } else {
        routes_dispatch(&peer->request);
    }
    if (peer->phase == PEER_HEADERS)
        peer->phase = request_has_body(&peer->request) && !peer->response ? PEER_BODY : PEER_ASKED;
}

static size_t take_body(struct peer *peer, struct bytes piece) {
    size_t taken = peer->request.route->body(&peer->request, piece);
    peer->stride_bytes += taken;
    if (peer->stride_bytes >= STRIDE_BYTES && peer->phase == PEER_BODY && !peer->suspended)
        set_deadline(peer, settings_of(peer)->request_timeout_ms);
    return peer->phase == PEER_BODY ? taken : piece.len;
}

static enum MHD_Result queue_response(struct peer *peer) {
    peer->phase = PEER_ANSWERING;
    int64_t allowed_ms;
    bool endless = __builtin_mul_overflow(settings_of(peer)->request_timeout_ms,
                                          1 + (peer->response_bytes / STRIDE_BYTES), &allowed_ms);
    set_deadline(peer, endless ? 0 : allowed_ms);
    if (peer->server->stopping || peer->surplus)
        MHD_add_response_header(peer->response, MHD_HTTP_HEADER_CONNECTION, "close");
    return MHD_queue_response(peer->connection, peer->status, peer->response);
}

static enum MHD_Result conclude(struct peer *peer) {
    peer->phase = PEER_ASKED;
    if (!peer->response)
        peer->request.route->end(&peer->request);
    if (peer->response)
        return queue_response(peer);
    if (peer->phase == PEER_LEAVING)
        return MHD_NO;
    peer_suspend(peer);
    watch_for_hangup(peer);
    return MHD_YES;
}

enum MHD_Result peer_on_request(void *context, struct MHD_Connection *connection, const char *path, const char *method,
                                const char *version, const char *data, size_t *len, void **request_context) {
    (void)context, (void)connection, (void)version;
    struct peer *peer = *request_context;
    if (!peer)
        return MHD_NO;
    if (peer->phase == PEER_HEADERS) {
        begin(peer, method, path);
        /* A response at this point ends the connection, so one that can wait for the next call does. */
        return peer->response && request_has_body(&peer->request) ? queue_response(peer) : MHD_YES;
    }
    if (peer->suspended)
        return MHD_YES;
    if (*len == 0)
        return peer->phase == PEER_LEAVING ? MHD_NO : conclude(peer);
    if (peer->phase == PEER_BODY) {
        *len -= take_body(peer, (struct bytes){(const uint8_t *)data, *len});
    } else {
        end_request(peer);
        *len = 0;
    }
    return MHD_YES;
}

void peer_on_completed(void *context, struct MHD_Connection *connection, void **request_context,
                       enum MHD_RequestTerminationCode code) {
    (void)context, (void)connection, (void)code;
    struct peer *peer = *request_context;
    if (!peer)
        return;
    end_request(peer);
    if (peer->server->stopping || peer->phase == PEER_LEAVING) {
        peer_cut(peer);
        return;
    }
    peer->phase = PEER_IDLE;
    watch_for_hangup(peer);
    set_deadline(peer, settings_of(peer)->idle_timeout_ms);
}
