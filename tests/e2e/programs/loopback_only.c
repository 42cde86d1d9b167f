/* Preloaded into a server that cannot be told where to listen, it makes every IP address that is bound 127.0.0.1. */
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, const struct sockaddr *address, socklen_t len) {
    static const struct in6_addr mapped = {.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
    union {
        struct sockaddr_storage any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } chosen = {0};
    memcpy(&chosen, address, len < sizeof chosen ? len : sizeof chosen);
    if (address->sa_family == AF_INET)
        chosen.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else if (address->sa_family == AF_INET6)
        chosen.v6.sin6_addr = mapped;
    return (int)syscall(SYS_bind, fd, &chosen, len);
}
