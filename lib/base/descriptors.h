/* A message on a Unix socket with open files beside it. These allocate nothing, and set errno as sendmsg() and
 * recvmsg() do. */
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

/* The caller keeps its descriptors. It raises no SIGPIPE. */
bool descriptors_send(int socket, struct iovec content, const int *fds, size_t count);
/* Returns the length of the content, or -1. The caller owns the first *count of `fds`. Any that were sent beyond
 * `room` are closed. */
ssize_t descriptors_receive(int socket, struct iovec content, int *fds, size_t room, size_t *count);
