/* It polls rather than use a libuv stream, which reports the end after a hang-up without reading what is left. */
#include "daemon/socket/link.h"

#include "daemon/log.h"
#include "daemon/socket/session.h"
#include "lib/commands/common/query.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

/* How much one client may move before the others get their turn. */
enum { TURN_MAX_CALLS = 32, TURN_MAX_BYTES = 4 << 20 };
enum { PEEK_BYTES = 16 << 10 };

struct socket_link {
    struct links *links;
    TAILQ_ENTRY(socket_link) in_links;
    int socket, watched;
    uv_poll_t poll;
    uv_timer_t idle;
    struct connection_slot slot;
    struct peer peer;
    struct session *session;
};

static void free_link(uv_handle_t *handle) {
    struct socket_link *link = handle->data;
    peer_deinit(&link->peer);
    free(link);
}

static void close_timer(uv_handle_t *handle) {
    struct socket_link *link = handle->data;
    uv_close((uv_handle_t *)&link->idle, free_link);
}

static void close_link(struct socket_link *link) {
    TAILQ_REMOVE(&link->links->open, link, in_links);
    connection_slot_remove(&link->slot);
    session_destroy(link->session);
    uv_timer_stop(&link->idle);
    uv_close((uv_handle_t *)&link->poll, close_timer);
    close(link->socket);
}

/* These two return how many bytes they moved. */
static size_t send_some(struct socket_link *link) {
    struct outbox *outbox = session_outbox(link->session);
    struct bytes bytes = outbox_peek(outbox);
    if (bytes.len == 0)
        return 0;
    ssize_t sent = send(link->socket, bytes.data, bytes.len, MSG_NOSIGNAL);
    if (sent > 0)
        outbox_sent(outbox, (size_t)sent);
    else if (errno != EAGAIN && errno != EINTR)
        outbox_discard(outbox); /* what the client sent before it left is still read */
    return sent > 0 ? (size_t)sent : 0;
}

/* Gives the session as much as it takes of the bytes, and returns how much that is. */
static size_t feed(struct session *session, struct bytes bytes) {
    size_t taken = 0;
    for (struct room room; taken < bytes.len && (room = session_room(session)).len > 0; taken += room.len) {
        room.len = MIN(room.len, bytes.len - taken);
        memcpy(room.data, bytes.data + taken, room.len);
        session_received(session, room.len);
    }
    return taken;
}

/* A request has many small pieces. They are peeked at together, so that what the session does not take yet stays in
 * the socket. */
static size_t receive_some(struct socket_link *link) {
    uint8_t ahead[PEEK_BYTES];
    struct room room = session_room(link->session);
    if (room.len == 0)
        return 0;
    bool peeks = room.len < sizeof ahead;
    ssize_t received =
        peeks ? recv(link->socket, ahead, sizeof ahead, MSG_PEEK) : recv(link->socket, room.data, room.len, 0);
    if (received <= 0) {
        if (received == 0 || (errno != EAGAIN && errno != EINTR))
            session_input_ended(link->session);
        return 0;
    }
    if (!peeks) {
        session_received(link->session, (size_t)received);
        return (size_t)received;
    }
    size_t taken = feed(link->session, (struct bytes){ahead, (size_t)received});
    recv(link->socket, ahead, taken, 0);
    return taken;
}

static bool move_bytes(struct socket_link *link) {
    size_t total = 0, moved = 1;
    for (int calls = 0; moved > 0 && calls < TURN_MAX_CALLS && total < TURN_MAX_BYTES; calls++) {
        moved = send_some(link);
        moved += receive_some(link);
        total += moved;
    }
    return total > 0;
}

static void refuse_and_close(struct socket_link *link, const struct err *err) {
    session_refuse(link->session, err);
    send_some(link);
    close_link(link);
}

static void on_idle(uv_timer_t *timer) {
    struct socket_link *link = timer->data;
    if (session_is_dormant(link->session))
        return;
    struct err err;
    err_fill(&err, ERR_UNAVAILABLE, ERR_NO_OFFSET, "the connection was idle for longer than idle-timeout (%s)",
             text_of_duration((double)link->links->daemon->settings->idle_timeout_ms).s);
    refuse_and_close(link, &err);
}

static void on_ready(uv_poll_t *poll, int status, int events);

/* What has been sent already counts as under way. */
static bool is_finished(const struct socket_link *link) {
    char next;
    return link->links->stopping && session_is_at_rest(link->session) && recv(link->socket, &next, 1, MSG_PEEK) <= 0;
}

static void watch(struct socket_link *link, bool progressed) {
    if (is_finished(link))
        session_stop(link->session);
    enum session_need need = session_need(link->session);
    if (need == NEED_CLOSE) {
        close_link(link);
        return;
    }
    int events = outbox_peek(session_outbox(link->session)).len > 0 ? UV_WRITABLE : 0;
    /* Most clients are silent until they are answered, so reading is turned off only for one that is not. */
    if (need == NEED_INPUT || (need == NEED_UPLOAD && progressed))
        events |= UV_READABLE;
    /* A hang-up is reported as any event that is watched. UV_DISCONNECT would also report a client that has only shut
     * its sending side, and still waits for the answer. */
    if (need == NEED_ANSWER)
        events |= UV_PRIORITIZED;
    if (events != link->watched)
        uv_poll_start(&link->poll, events, on_ready);
    link->watched = events;

    int64_t timeout_ms = link->links->daemon->settings->idle_timeout_ms;
    connection_slot_note(&link->slot, session_state(link->session), progressed);
    if (need == NEED_UPLOAD || need == NEED_ANSWER || timeout_ms == 0)
        uv_timer_stop(&link->idle);
    else if (progressed || !uv_is_active((uv_handle_t *)&link->idle))
        uv_timer_start(&link->idle, on_idle, (uint64_t)timeout_ms, 0);
}

static void serve(void *context) {
    struct socket_link *link = context;
    watch(link, move_bytes(link));
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    struct socket_link *link = poll->data;
    if (status < 0)
        link->watched = 0; /* libuv has stopped the handle */
    if ((status < 0 || (events & UV_PRIORITIZED)) && session_need(link->session) == NEED_ANSWER)
        close_link(link);
    else
        serve(link);
}

/* A program that is about to exit can be looked up only now. Those that have begun the protocol need not be. */
static void identify_if_bare(struct socket_link *link) {
    char start[sizeof SESSION_BARE_START - 1];
    if (recv(link->socket, start, sizeof start, MSG_PEEK) != sizeof start ||
        memcmp(start, SESSION_BARE_START, sizeof start) == 0)
        peer_identify(&link->peer);
}

static void evict(void *context) {
    close_link(context);
}

static bool find_place(struct socket_link *link, struct err *err) {
    bool is_admin = access_rights(&link->links->access, &link->peer) & RIGHT_ADMIN;
    link->slot = (struct connection_slot){.socket = link->socket, .evict = evict, .context = link};
    return connection_slot_add(&link->links->daemon->connections, &link->slot,
                               is_admin ? TIER_LOCAL_ADMIN : TIER_RESERVE, err);
}

void links_add(struct links *links, int socket) {
    struct socket_link *link = calloc(1, sizeof *link);
    if (!link || uv_poll_init(&links->daemon->loop, &link->poll, socket) != 0) {
        log_event(LEVEL_ERROR, "client dropped", "error", "out of memory");
        free(link);
        close(socket);
        return;
    }
    uv_timer_init(&links->daemon->loop, &link->idle);
    link->poll.data = link->idle.data = link;
    link->links = links;
    link->socket = socket;
    TAILQ_INSERT_TAIL(&links->open, link, in_links);

    struct err err;
    struct session_options options = {links->daemon, &link->peer, &links->access, serve, link, &link->slot};
    if (!session_create(&options, &link->session, &err)) {
        log_event(LEVEL_ERROR, "client dropped", "error", err.msg);
        close_link(link);
    } else if (!peer_init(&link->peer, socket, &err) || !find_place(link, &err)) {
        refuse_and_close(link, &err);
    } else {
        identify_if_bare(link);
        serve(link);
    }
}

void links_stop(struct links *links, bool now) {
    links->stopping = true;
    /* Serving one may evict the next. So the first is taken each time, and moved to the end. */
    size_t left = 0;
    struct socket_link *link;
    TAILQ_FOREACH (link, &links->open, in_links)
        left++;
    while (left-- > 0 && (link = TAILQ_FIRST(&links->open))) {
        TAILQ_REMOVE(&links->open, link, in_links);
        TAILQ_INSERT_TAIL(&links->open, link, in_links);
        if (now)
            close_link(link);
        else
            serve(link);
    }
}
