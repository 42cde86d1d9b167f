/* One client's connection: where its current request stands, and the deadline for its next step. Thread: the loop's. */
#pragma once

#include "daemon/http/server.h"

enum peer_phase {
    PEER_IDLE,    /* before a request */
    PEER_HEADERS, /* its first line has come */
    PEER_BODY,
    PEER_ASKED,     /* all of it has come */
    PEER_ANSWERING, /* libmicrohttpd has the response */
    PEER_LEAVING,   /* refused or cut off: what still comes is thrown away */
};

struct http_peer {
    LIST_ENTRY(http_peer) link;
    struct http_server *server;
    struct MHD_Connection *connection;
    int fd;
    struct http_identity *identity;
    unsigned users_rights;         /* without tokens, once they are known */
    uint64_t users_rights_reloads; /* the settings under which they were found */
    struct connection_slot slot;
    void (*on_slow_body)(struct http_peer *peer); /* must answer the request */
    bool ends_with_client;                        /* as the route of its request says */
    bool suspended;
    enum peer_phase phase;
    size_t stride_bytes;           /* of the body, since the deadline was last moved */
    struct MHD_Response *response; /* made, and not yet queued */
    unsigned status;
    uint64_t response_bytes;
    uv_timer_t deadline;
    uv_poll_t hangup;
    unsigned open_handles;
};

/* *peer is zeroed and from malloc(). After a success, peer_close() frees it, and it may have been cut already. */
bool peer_open(struct http_peer *peer, struct http_server *server, struct MHD_Connection *connection);
void peer_close(struct http_peer *peer);

void peer_enter(struct http_peer *peer, enum peer_phase phase);
/* 0 is no deadline. */
void peer_set_deadline(struct http_peer *peer, int64_t after_ms);
void peer_watch_for_hangup(struct http_peer *peer);

/* Drops the connection and its request. The peer lasts until libmicrohttpd has run. */
void peer_cut(struct http_peer *peer);
/* Stops and restarts the reading of a body. */
void peer_suspend(struct http_peer *peer);
void peer_resume(struct http_peer *peer);
/* Takes over the response, whose body has that size. NULL, for want of memory, drops the connection. */
void peer_respond(struct http_peer *peer, unsigned status, struct MHD_Response *response, uint64_t bytes);
/* For a body that is on its way, which libmicrohttpd cannot interrupt: writes a whole response straight to the
 * connection, and closes that a little later. */
void peer_interrupt(struct http_peer *peer, struct bytes response);
