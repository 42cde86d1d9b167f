#include "daemon/http/callbacks.h"

#include "daemon/http/respond.h"
#include "daemon/http/routes.h"
#include "lib/base/times.h"

/* A body, in either direction, must move this far in each request-timeout. */
enum { STRIDE_BYTES = 64 << 10 };

struct http_client {
    struct http_peer peer; /* first, so that closing it frees both */
    struct request request;
};

static struct request *request_of(struct http_peer *peer) {
    return &((struct http_client *)peer)->request;
}

static const struct settings *settings_of(const struct http_peer *peer) {
    return peer->server->daemon->settings;
}

static void refuse_slow_body(struct http_peer *peer) {
    struct err err;
    err_fill(&err, ERR_UNAVAILABLE, ERR_NO_OFFSET, "the request is too slow: less than %s came in %s (request-timeout)",
             text_of_bytes(STRIDE_BYTES).s, text_of_duration((double)settings_of(peer)->request_timeout_ms).s);
    respond_error_as(request_of(peer), MHD_HTTP_REQUEST_TIMEOUT, &err, NULL);
}

static void end_request(struct http_peer *peer) {
    request_deinit(request_of(peer));
    *request_of(peer) = (struct request){.peer = peer, .daemon = peer->server->daemon};
    if (peer->response)
        MHD_destroy_response(peer->response);
    peer->response = NULL;
}

static struct http_peer *open_client(struct http_server *server, struct MHD_Connection *connection) {
    struct http_client *client = calloc(1, sizeof *client);
    if (!client || !peer_open(&client->peer, server, connection)) {
        free(client);
        shutdown(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, SHUT_RDWR);
        return NULL;
    }
    client->peer.on_slow_body = refuse_slow_body;
    end_request(&client->peer);
    return &client->peer;
}

void http_on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                        enum MHD_ConnectionNotificationCode code) {
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *socket_context = open_client(context, connection);
    } else if (*socket_context) {
        end_request(*socket_context);
        peer_close(*socket_context);
    }
}

void *http_on_target(void *context, const char *target, struct MHD_Connection *connection) {
    (void)context;
    struct http_peer *peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!peer || peer->phase != PEER_IDLE)
        return NULL;
    peer_enter(peer, PEER_HEADERS);
    peer_set_deadline(peer, settings_of(peer)->request_timeout_ms);
    /* Our own reading of the query keeps the order of repeated parameters, and notices a NUL. */
    request_of(peer)->query = strdup(strchrnul(target, '?'));
    return request_of(peer)->query ? peer : NULL;
}

static void begin(struct http_peer *peer, const char *method, const char *path) {
    const struct settings *settings = settings_of(peer);
    int64_t idle_s = (settings->idle_timeout_ms + SECOND_MS - 1) / SECOND_MS;
    MHD_set_connection_option(peer->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              (unsigned)(idle_s < INT_MAX ? idle_s : INT_MAX));
    request_of(peer)->method = method;
    request_of(peer)->path = path;
    routes_dispatch(request_of(peer));
    peer->ends_with_client = request_of(peer)->route->ends_with_client;
    if (peer->phase == PEER_HEADERS)
        peer_enter(peer, request_has_body(request_of(peer)) && !peer->response ? PEER_BODY : PEER_ASKED);
}

static size_t take_body(struct http_peer *peer, struct bytes piece) {
    size_t taken = request_of(peer)->route->body(request_of(peer), piece);
    peer->stride_bytes += taken;
    connection_slot_note(&peer->slot, peer->slot.state, true);
    if (peer->stride_bytes >= STRIDE_BYTES && peer->phase == PEER_BODY && !peer->suspended)
        peer_set_deadline(peer, settings_of(peer)->request_timeout_ms);
    return peer->phase == PEER_BODY ? taken : piece.len;
}

static enum MHD_Result queue_response(struct http_peer *peer) {
    peer_enter(peer, PEER_ANSWERING);
    int64_t allowed_ms;
    bool endless = __builtin_mul_overflow(settings_of(peer)->request_timeout_ms,
                                          1 + (peer->response_bytes / STRIDE_BYTES), &allowed_ms);
    peer_set_deadline(peer, endless ? 0 : allowed_ms);
    if (peer->server->stopping || peer->slot.tier != TIER_REGULAR)
        MHD_add_response_header(peer->response, MHD_HTTP_HEADER_CONNECTION, "close");
    return MHD_queue_response(peer->connection, peer->status, peer->response);
}

static enum MHD_Result conclude(struct http_peer *peer) {
    peer_enter(peer, PEER_ASKED);
    if (!peer->response)
        request_of(peer)->route->end(request_of(peer));
    if (peer->response)
        return queue_response(peer);
    if (peer->phase == PEER_LEAVING)
        return MHD_NO;
    peer_suspend(peer);
    peer_watch_for_hangup(peer);
    return MHD_YES;
}

enum MHD_Result http_on_request(void *context, struct MHD_Connection *connection, const char *path, const char *method,
                                const char *version, const char *data, size_t *len, void **request_context) {
    (void)context, (void)connection, (void)version;
    struct http_peer *peer = *request_context;
    if (!peer)
        return MHD_NO;
    if (peer->phase == PEER_HEADERS) {
        begin(peer, method, path);
        /* A response at this point ends the connection, so one that can wait for the next call does. */
        return peer->response && request_has_body(request_of(peer)) ? queue_response(peer) : MHD_YES;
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

void http_on_completed(void *context, struct MHD_Connection *connection, void **request_context,
                       enum MHD_RequestTerminationCode code) {
    (void)context, (void)connection, (void)code;
    struct http_peer *peer = *request_context;
    if (!peer)
        return;
    end_request(peer);
    if (peer->server->stopping || peer->phase == PEER_LEAVING) {
        peer_cut(peer);
        return;
    }
    peer_enter(peer, PEER_IDLE);
    peer_watch_for_hangup(peer);
    peer_set_deadline(peer, settings_of(peer)->idle_timeout_ms);
}
