#include "daemon/http/address.h"

#include "lib/base/authority.h"
#include "lib/base/file.h"

#include <arpa/inet.h>

bool address_resolve(const char *text, struct address *out, struct err *err) {
    struct authority parts;
    if (!authority_parse(text, strlen(text), &parts) || !parts.has_port)
        return err_set(err, ERR_USAGE, "--listen: \"%s\" is not HOST:PORT, such as 127.0.0.1:4040 or [::1]:4040", text);
    memcpy(out->host, parts.host, sizeof out->host);
    struct addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    int problem = getaddrinfo(*out->host ? out->host : NULL, strrchr(text, ':') + 1, &hints, &found);
    if (problem || !found)
        return err_set(err, ERR_UNAVAILABLE, "--listen: cannot resolve \"%s\": %s", out->host, gai_strerror(problem));
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *at = found; at && chosen->ai_family != AF_INET; at = at->ai_next)
        if (at->ai_family == AF_INET)
            chosen = at;
    memcpy(&out->socket, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

static bool is_loopback_v4(struct in_addr address) {
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool address_is_loopback(const struct address *address) {
    return address->socket.any.sa_family == AF_INET ? is_loopback_v4(address->socket.v4.sin_addr)
                                                    : IN6_IS_ADDR_LOOPBACK(&address->socket.v6.sin6_addr);
}

bool address_listen(struct address *address, int *fd, struct err *err) {
    struct sockaddr *name = &address->socket.any;
    socklen_t len = sizeof address->socket;
    const int on = 1;
    SCOPED(fd_scoped) int listener = socket(name->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(listener, name, len) != 0 || listen(listener, SOMAXCONN) != 0 || getsockname(listener, name, &len) != 0)
        return err_errno(err, "--listen: cannot listen on port %u of \"%s\"", address_port(address), address->host);
    *fd = listener;
    listener = -1;
    return true;
}

unsigned address_port(const struct address *address) {
    return ntohs(address->socket.any.sa_family == AF_INET ? address->socket.v4.sin_port : address->socket.v6.sin6_port);
}

bool address_is_own_host(const struct address *address, const char *header) {
    struct authority parts;
    struct in_addr v4;
    struct in6_addr v6;
    if (!authority_parse(header, strlen(header), &parts))
        return false;
    const char *host = parts.host;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return is_loopback_v4(v4);
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return strcasecmp(host, "localhost") == 0 || strcasecmp(host, address->host) == 0;
}
