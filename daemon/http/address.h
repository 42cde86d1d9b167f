/* The address that --listen names. */
#pragma once

#include "lib/base/err.h"

#include <netdb.h>
#include <netinet/in.h>

struct address {
    char host[NI_MAXHOST]; /* as it was written, without brackets */
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } socket;
};

/* Reads HOST:PORT, [IPV6]:PORT or :PORT. Of a name's addresses it prefers IPv4, which every client tries. */
bool address_resolve(const char *text, struct address *out, struct err *err);
bool address_is_loopback(const struct address *address);
/* Gives a non-blocking socket that listens. Port 0 becomes the port that the system chose. */
bool address_listen(struct address *address, int *fd, struct err *err);
unsigned address_port(const struct address *address);
/* Whether a Host header names this machine in a way that no other site can: by a loopback address, as localhost, or
 * as --listen does. */
bool address_is_own_host(const struct address *address, const char *header);
