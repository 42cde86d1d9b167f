#include "daemon/http/peer.h"

/* Closing under a client that is still sending would lose it the refusal, so it gets this long to notice. */
enum { LINGER_MS = 5000 };

static const struct settings *settings_of(const struct http_peer *peer) {
    return peer->server->daemon->settings;
}

static void on_deadline(uv_timer_t *timer) {
    struct http_peer *peer = timer->data;
    if (peer->phase == PEER_BODY)
        peer->on_slow_body(peer);
    else
        peer_cut(peer);
}

void peer_set_deadline(struct http_peer *peer, int64_t after_ms) {
    peer->stride_bytes = 0;
    if (after_ms > 0)
        uv_timer_start(&peer->deadline, on_deadline, (uint64_t)after_ms, 0);
    else
        uv_timer_stop(&peer->deadline);
}

/* How far an answer has come is not known here, so only its deadline ends one that is not read. */
static void note_activity(struct http_peer *peer) {
    enum connection_state state = CONNECTION_IDLE;
    if (peer->suspended || peer->phase == PEER_ASKED || peer->phase == PEER_ANSWERING)
        state = CONNECTION_BUSY;
    else if (peer->phase == PEER_BODY)
        state = CONNECTION_AWAITED;
    connection_slot_note(&peer->slot, state, true);
}

void peer_enter(struct http_peer *peer, enum peer_phase phase) {
    peer->phase = phase;
    note_activity(peer);
}

/* libmicrohttpd does not watch a suspended connection. Of any other it misses an end that arrives together with the
 * last bytes, as it takes a short read to mean that there is no more, and then waits for a new event. */
static void on_hangup(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct http_peer *peer = poll->data;
    char next;
    if (peer->suspended && peer->phase == PEER_ASKED && peer->ends_with_client) {
        peer_cut(peer);
    } else if (peer->suspended || peer->phase == PEER_ANSWERING) {
        uv_poll_stop(poll); /* until it reads again */
    } else if (recv(peer->fd, &next, 1, MSG_PEEK | MSG_DONTWAIT) <= 0) {
        uv_poll_stop(poll);
        shutdown(peer->fd, SHUT_RD); /* which is such an event */
    }
}

void peer_watch_for_hangup(struct http_peer *peer) {
    if (!uv_is_active((uv_handle_t *)&peer->hangup))
        uv_poll_start(&peer->hangup, UV_DISCONNECT, on_hangup);
}

void peer_suspend(struct http_peer *peer) {
    if (!peer->suspended)
        MHD_suspend_connection(peer->connection);
    peer->suspended = true;
    note_activity(peer);
    uv_timer_stop(&peer->deadline);
}

void peer_resume(struct http_peer *peer) {
    if (!peer->suspended)
        return;
    peer->suspended = false;
    note_activity(peer);
    peer_watch_for_hangup(peer);
    peer_set_deadline(peer, settings_of(peer)->request_timeout_ms);
    MHD_resume_connection(peer->connection);
    http_server_wake(peer->server);
}

void peer_cut(struct http_peer *peer) {
    peer->phase = PEER_LEAVING;
    connection_slot_remove(&peer->slot);
    shutdown(peer->fd, SHUT_RDWR);
    peer_resume(peer);
}

void peer_respond(struct http_peer *peer, unsigned status, struct MHD_Response *response, uint64_t bytes) {
    peer->status = status;
    peer->response = response;
    peer->response_bytes = bytes;
    if (response)
        peer_resume(peer);
    else
        peer_cut(peer);
}

static void *session_of(const struct http_peer *peer) {
    return MHD_get_connection_info(peer->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
}

void peer_interrupt(struct http_peer *peer, struct bytes response) {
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
    peer_enter(peer, PEER_LEAVING);
    peer_resume(peer);
    peer_set_deadline(peer, LINGER_MS);
}

static void evict(void *context) {
    peer_cut(context);
}

bool peer_open(struct http_peer *peer, struct http_server *server, struct MHD_Connection *connection) {
    struct daemon *daemon = server->daemon;
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (uv_poll_init(&daemon->loop, &peer->hangup, fd) < 0)
        return false;
    uv_timer_init(&daemon->loop, &peer->deadline);
    peer->hangup.data = peer->deadline.data = peer;
    peer->open_handles = 2;
    peer->server = server;
    peer->connection = connection;
    peer->fd = fd;
    peer->slot = (struct connection_slot){.socket = fd, .evict = evict, .context = peer};
    peer->identity = server->identity ? identity_retain(server->identity) : NULL;
    LIST_INSERT_HEAD(&server->peers, peer, link);
    peer_watch_for_hangup(peer);
    peer_set_deadline(peer, daemon->settings->request_timeout_ms);
    struct err full;
    if (connection_slot_add(&daemon->connections, &peer->slot, TIER_RESERVE, &full) &&
        (!peer->identity || identity_present(peer->identity, session_of(peer))))
        peer_enter(peer, PEER_IDLE);
    else
        peer_cut(peer);
    return true;
}

static void on_closed(uv_handle_t *handle) {
    struct http_peer *peer = handle->data;
    if (--peer->open_handles > 0)
        return;
    identity_release(&peer->identity);
    free(peer);
}

void peer_close(struct http_peer *peer) {
    LIST_REMOVE(peer, link);
    connection_slot_remove(&peer->slot);
    uv_close((uv_handle_t *)&peer->hangup, on_closed);
    uv_close((uv_handle_t *)&peer->deadline, on_closed);
}
