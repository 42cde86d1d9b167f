#include "daemon/http/local_user.h"

#include "lib/base/file.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <unistd.h>

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static void spell_endpoint(const union endpoint *from, uint32_t address[static 4], uint16_t *port) {
    if (from->any.sa_family == AF_INET)
        address[0] = from->v4.sin_addr.s_addr;
    else
        memcpy(address, &from->v6.sin6_addr, sizeof from->v6.sin6_addr);
    *port = from->any.sa_family == AF_INET ? from->v4.sin_port : from->v6.sin6_port;
}

/* Asks the kernel who owns the socket at the other end; see sock_diag(7). */
static bool find_owner(int connection, uid_t *out) {
    union endpoint ours = {0}, theirs = {0};
    if (getsockname(connection, &ours.any, &(socklen_t){sizeof ours}) != 0 ||
        getpeername(connection, &theirs.any, &(socklen_t){sizeof theirs}) != 0)
        return false;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
                 {.sdiag_family = (uint8_t)ours.any.sa_family,
                  .sdiag_protocol = IPPROTO_TCP,
                  .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    spell_endpoint(&theirs, request.body.id.idiag_src, &request.body.id.idiag_sport);
    spell_endpoint(&ours, request.body.id.idiag_dst, &request.body.id.idiag_dport);
    SCOPED(fd_scoped) int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    if (kernel < 0 || send(kernel, &request, sizeof request, 0) < 0 ||
        recv(kernel, &answer, sizeof answer, 0) != sizeof answer || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return false;
    /* A socket that its process has closed has no inode, and is shown as root's. If none matches, the kernel answers
     * with any that listens on the client's port. */
    if (!answer.body.idiag_inode || answer.body.id.idiag_dport != request.body.id.idiag_dport)
        return false;
    *out = answer.body.idiag_uid;
    return true;
}

/* `others_bit` is S_IWOTH or S_IXOTH. */
static bool mode_allows(const struct peer *user, const char *path, mode_t others_bit) {
    enum { TO_GROUP = 3, TO_OWNER = 6 };
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    if (status.st_uid == user->uid)
        return status.st_mode & others_bit << TO_OWNER;
    for (size_t i = 0; i < user->groups.len; i++)
        if (user->groups.at[i] == status.st_gid)
            return status.st_mode & others_bit << TO_GROUP;
    return status.st_mode & others_bit;
}

static bool may_connect(const struct peer *user, const char *socket_path) {
    char path[PATH_MAX];
    if (!realpath(socket_path, path) || !mode_allows(user, path, S_IWOTH))
        return false;
    for (char *slash; (slash = strrchr(path, '/')) && slash != path;) {
        *slash = '\0';
        if (!mode_allows(user, path, S_IXOTH))
            return false;
    }
    return true;
}

bool local_user_rights(int connection, const char *socket_path, const struct access *access, unsigned *rights,
                       struct err *err) {
    SCOPED(peer_deinit) struct peer user = {0};
    if (!find_owner(connection, &user.uid))
        return err_set(err, ERR_DENIED, "the daemon cannot tell which user has connected; give it a token-file");
    bool is_owner = user.uid == 0 || user.uid == geteuid();
    if (!is_owner && !peer_add_users_groups(&user, err))
        return false;
    *rights = is_owner || may_connect(&user, socket_path) ? access_rights(access, &user) : 0;
    return *rights || err_set(err, ERR_DENIED,
                              "without tokens, user %u has the same rights here as on the daemon's socket, and that is "
                              "none (socket-mode, allow-read, allow-send)",
                              user.uid);
}
