#include "lib/base/authority.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-._" DIGITS

bool authority_parse(const char *text, size_t len, struct authority *out) {
    bool bracketed = len > 0 && *text == '[';
    const char *host = text + bracketed, *end = text + len;
    size_t host_len = bracketed ? strcspn(host, "]") : strspn(host, NAME_CHARACTERS);
    if (host_len >= sizeof out->host || host_len + (bracketed ? 2 : 0) > len)
        return false;
    const char *rest = host + host_len + bracketed;
    bool has_port = rest < end;
    if (has_port && (*rest != ':' || rest + 1 == end || rest + 1 + strspn(rest + 1, DIGITS) != end))
        return false;
    unsigned long port = has_port ? strtoul(rest + 1, NULL, 10) : 0;
    if (port > UINT16_MAX)
        return false;
    *out = (struct authority){.has_port = has_port, .port = (uint16_t)port};
    snprintf(out->host, sizeof out->host, "%.*s", (int)host_len, host);
    return true;
}
