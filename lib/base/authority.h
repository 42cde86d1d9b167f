/* The part of an address that names a server: HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. */
#pragma once

#include <netdb.h>
#include <stdbool.h>
#include <stdint.h>

struct authority {
    char host[NI_MAXHOST]; /* without brackets; may be "" */
    bool has_port;
    uint16_t port;
};

/* False if the text has none of those forms. */
bool authority_parse(const char *text, size_t len, struct authority *out);
