#include "lib/base/descriptors.h"

#include <string.h>
#include <sys/socket.h>

bool descriptors_send(int socket, struct iovec content, const int *fds, size_t count) {
    size_t bytes = count * sizeof *fds;
    struct cmsghdr *rights = __builtin_alloca(CMSG_LEN(bytes));
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, bytes);
    struct msghdr message = {
        .msg_iov = &content, .msg_iovlen = 1, .msg_control = rights, .msg_controllen = count ? rights->cmsg_len : 0};
    return sendmsg(socket, &message, MSG_NOSIGNAL) >= 0;
}

ssize_t descriptors_receive(int socket, struct iovec content, int *fds, size_t room, size_t *count) {
    /* Without padding, into which the kernel would put one more. */
    size_t control_bytes = CMSG_LEN(room * sizeof *fds);
    void *control = __builtin_alloca(control_bytes);
    struct msghdr message = {
        .msg_iov = &content, .msg_iovlen = 1, .msg_control = control, .msg_controllen = control_bytes};
    ssize_t len = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *rights = len < 0 ? NULL : CMSG_FIRSTHDR(&message);
    *count = rights && rights->cmsg_type == SCM_RIGHTS ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof *fds : 0;
    if (*count)
        memcpy(fds, CMSG_DATA(rights), *count * sizeof *fds);
    return len;
}
