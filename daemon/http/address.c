#include "daemon/http/address.h"

#include "lib/base/file.h"
#include "lib/base/text.h"

#include <arpa/inet.h>

/* Copies the host of "HOST" or "[IPV6]", and returns what follows it, or NULL. */
static const char *split_host(const char *text, char host[static NI_MAXHOST]) {
    bool bracketed = *text == '[';
    const char *start = text + bracketed, *end = strchrnul(start, bracketed ? ']' : ':');
    if (end - start >= NI_MAXHOST || (bracketed && !*end))
        return NULL;
    snprintf(host, NI_MAXHOST, "%.*s", (int)(end - start), start);
    return end + bracketed;
}

bool address_resolve(const char *text, struct address *out, struct err *err) {
    const char *rest = split_host(text, out->host);
    uint64_t port;
    if (!rest || *rest != ':' || !text_to_u64(rest + 1, &port, err) || port > UINT16_MAX)
        return err_set(err, ERR_USAGE, "--listen: \"%s\" is not HOST:PORT, such as 127.0.0.1:4040 or [::1]:4040", text);
    struct addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    int problem = getaddrinfo(*out->host ? out->host : NULL, rest + 1, &hints, &found);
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
    char host[NI_MAXHOST];
    struct in_addr v4;
    struct in6_addr v6;
    if (!split_host(header, host))
        return false;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return is_loopback_v4(v4);
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return strcasecmp(host, "localhost") == 0 || strcasecmp(host, address->host) == 0;
}
