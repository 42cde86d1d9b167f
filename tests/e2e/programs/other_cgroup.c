/* Preloaded, it shows every process in a made-up cgroup: /proc/PID/cgroup and mountinfo come from $OTHER_CGROUP. */
#define _GNU_SOURCE

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int openat64(int folder, const char *name, int flags, ...) {
    va_list args;
    va_start(args, flags);
    int mode = va_arg(args, int);
    va_end(args);
    char other[PATH_MAX];
    if (strcmp(name, "cgroup") == 0 || strcmp(name, "mountinfo") == 0) {
        snprintf(other, sizeof other, "%s/%s", getenv("OTHER_CGROUP"), name);
        name = other;
    }
    return (int)syscall(SYS_openat, folder, name, flags, mode);
}
