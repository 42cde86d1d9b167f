/* The HTTP listener: libmicrohttpd, driven by the daemon's loop. Thread: the loop's. */
#pragma once

#include "daemon/daemon.h"
#include "daemon/http/address.h"
#include "daemon/http/identity.h"
#include "daemon/http/tokens.h"

#include <microhttpd.h>
#include <sys/queue.h>

struct http_server {
    struct daemon *daemon;
    struct address address;
    struct buf url;
    struct tokens tokens;      /* none: anyone on this machine may do anything */
    struct identity *identity; /* NULL without TLS */
    struct MHD_Daemon *mhd;    /* NULL before the start and after the stop */
    LIST_HEAD(, peer) peers;
    bool stopping;
    uv_poll_t events;
    uv_timer_t timeout;
    uv_idle_t soon;
};

extern const struct daemon_part part_http;

/* Has libmicrohttpd run on the loop's next turn, as it must after a connection is resumed. */
void http_server_wake(struct http_server *server);
