/* No header that declares these functions is included here, as it would rename open() to open64(). */
#include "lib/symbolizer/gate.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED int open(const char *path, int flags, ...);
EXPORTED int open64(const char *path, int flags, ...) __attribute__((alias("open")));
EXPORTED char *realpath(const char *path, char *resolved);

static _Thread_local int offered = -1;

void gate_offer(int fd) {
    offered = fd;
}

int open(const char *path, int flags, ...) {
    (void)path, (void)flags;
    if (offered >= 0)
        return dup(offered);
    errno = ENOENT;
    return -1;
}

/* libdw asks for a .dwo file only if it can make an absolute path for it, starting from that of the binary's
 * descriptor. A file in memory has none, so every file is said to be in the root. */
char *realpath(const char *path, char *resolved) {
    static const char answer[] = "/binary";
    (void)path;
    return resolved ? memcpy(resolved, answer, sizeof answer) : strdup(answer);
}
