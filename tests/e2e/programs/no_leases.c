/* Preloaded, it refuses every lease, as NFSv4 does for a file that the server has not delegated. */
#define _GNU_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

int fcntl(int fd, int command, ...) {
    if (command == F_SETLEASE) {
        errno = EAGAIN;
        return -1;
    }
    va_list args;
    va_start(args, command);
    long argument = va_arg(args, long);
    va_end(args);
    return (int)syscall(SYS_fcntl, fd, command, argument);
}
