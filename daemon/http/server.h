/* The HTTP server: libmicrohttpd, driven by the daemon's loop. Thread: the loop's. */
#pragma once

#include "daemon/daemon.h"
#include "daemon/http/address.h"
#include "daemon/http/identity.h"
#include "daemon/http/tokens.h"
#include "daemon/socket/peer.h"

#include <microhttpd.h>
#include <sys/queue.h>

struct http_server {
    struct daemon *daemon;
    struct address address;
    struct buf url;
    struct tokens tokens; /* if there are none, `access` decides */
    struct access access;
    struct http_identity *identity; /* NULL without TLS */
    struct MHD_Daemon *mhd;         /* NULL before the start and after the stop */
    LIST_HEAD(, http_peer) peers;
    bool stopping;
    uv_poll_t events;
    uv_timer_t timeout;
    uv_idle_t soon;
};

extern const struct daemon_part part_http;

/* Lets the loop drive server->mhd from now on. On failure that is stopped. */
bool http_server_join_loop(struct http_server *server, struct err *err);
/* Has libmicrohttpd do what it can now. A server that is stopping is finished once it has no peers. */
void http_server_run(struct http_server *server);
void http_server_finish(struct http_server *server);
/* Has libmicrohttpd run on the loop's next turn, as it must after a connection is resumed. */
void http_server_wake(struct http_server *server);
