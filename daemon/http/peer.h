/* One client's connection: where its current request stands, and the deadline for its next step. Thread: the loop's. */
#pragma once

#include "daemon/http/request.h"

enum peer_phase {
    PEER_IDLE,    /* before a request */
    PEER_HEADERS, /* its first line has come */
    PEER_BODY,
    PEER_ASKED,     /* all of it has come */
    PEER_ANSWERING, /* libmicrohttpd has the response */
    PEER_LEAVING,   /* refused or cut off: what still comes is thrown away */
};

struct peer {
    LIST_ENTRY(peer) link;
    struct http_server *server;
    struct MHD_Connection *connection;
    int fd;
    struct identity *identity;
    bool surplus; /* past max-connections, and only here to be told so */
    bool suspended;
    enum peer_phase phase;
    struct request request;
    size_t stride_bytes;           /* of the body, since the deadline was last moved */
    struct MHD_Response *response; /* made, and not yet queued */
    unsigned status;
    uint64_t response_bytes;
    uv_timer_t deadline;
    uv_poll_t hangup;
    unsigned open_handles;
};

/* Drops the connection and its request. The peer lasts until libmicrohttpd has run. */
void peer_cut(struct peer *peer);
/* Stops and restarts the reading of a body. */
void peer_suspend(struct peer *peer);
void peer_resume(struct peer *peer);
/* Takes over the response, whose body has that size. NULL, for want of memory, drops the connection. */
void peer_respond(struct peer *peer, unsigned status, struct MHD_Response *response, uint64_t bytes);
/* Whether a body is on its way, which libmicrohttpd cannot interrupt with a response. */
bool peer_is_sending(const struct peer *peer);
/* For such a peer: writes a whole response straight to its connection, and closes that a little later. */
void peer_interrupt(struct peer *peer, struct bytes response);

/* libmicrohttpd's callbacks. `context` is the server. */
enum MHD_Result peer_on_accept(void *context, const struct sockaddr *address, socklen_t len);
void peer_on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                        enum MHD_ConnectionNotificationCode code);
void *peer_on_target(void *context, const char *target, struct MHD_Connection *connection);
enum MHD_Result peer_on_request(void *context, struct MHD_Connection *connection, const char *path, const char *method,
                                const char *version, const char *data, size_t *len, void **request_context);
void peer_on_completed(void *context, struct MHD_Connection *connection, void **request_context,
                       enum MHD_RequestTerminationCode code);
