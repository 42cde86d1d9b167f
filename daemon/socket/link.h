/* One accepted connection: moves bytes between its socket and its session, and times out a client that stalls.
 * Thread: the loop's. */
#pragma once

#include "daemon/socket/peer.h"

#include <sys/queue.h>

/* The open connections, oldest first. The owner sets the first two members and TAILQ_INITs the list. */
struct links {
    struct daemon *daemon;
    struct access access;
    bool stopping;
    TAILQ_HEAD(, socket_link) open;
};

/* Takes over the socket. If there is no place for it, the client is told so and dropped. */
void links_add(struct links *links, int socket);
/* Closes each connection once what it has under way is done, or at once. */
void links_stop(struct links *links, bool now);
