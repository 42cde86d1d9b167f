/* The daemon's side of proto/memprofd.proto, for one client. It knows no socket: its driver moves the bytes, and asks
 * session_need() what to wait for. Thread: the loop's. */
#pragma once

#include "daemon/socket/outbox.h"
#include "daemon/socket/peer.h"
#include "daemon/upload.h"

/* How a connection with bare dumps begins. */
#define SESSION_BARE_START "\x81rfo"

enum session_need {
    NEED_INPUT,
    NEED_OUTPUT, /* the client must read first */
    NEED_UPLOAD, /* the daemon is busy with what was sent, and will finish that even if the client goes */
    NEED_ANSWER, /* the daemon is busy with a query, which ends if the client goes */
    NEED_CLOSE,
};

struct session_options {
    struct daemon *daemon;
    const struct peer *peer; /* these two must outlast the session */
    const struct access *access;
    /* There is output, or the need has changed. It comes from the loop, and may destroy the session. */
    void (*wake)(void *context);
    void *context;
    struct connection_slot *slot; /* NULL if it does not count against max-connections */
};

struct session;

bool session_create(const struct session_options *options, struct session **out, struct err *err);
/* At any moment. Accepts NULL. */
void session_destroy(struct session *session);

enum session_need session_need(const struct session *session);
/* Where the next bytes belong, as with upload_room(). If it is empty, the need is no longer NEED_INPUT. */
struct room session_room(struct session *session);
void session_received(struct session *session, size_t len);
/* The client has sent its last byte. */
void session_input_ended(struct session *session);
/* The daemon takes no more from a client that is still there. */
void session_stop(struct session *session);
/* What to send. It may hold something whatever the need. */
struct outbox *session_outbox(struct session *session);

/* Whether no request or bare dump is under way. */
bool session_is_at_rest(const struct session *session);
/* Whether this may be a program that holds its connection open for a later bare dump: it has sent nothing, or whole
 * bare dumps. A lasting connection at rest is dormant too. */
bool session_is_dormant(const struct session *session);
enum connection_state session_state(const struct session *session);
/* Tells the client why, and ends the session. */
void session_refuse(struct session *session, const struct err *err);
