/* Preloaded into the daemon, it sends that process SIGKILL just before its KILL_AT'th call that changes a file, among
 * those that KILL_CALLS names. If the process ends by itself, it prints how many there were. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *counted = "";
static long fatal_call;
static atomic_long calls;

__attribute__((constructor)) static void begin(void) {
    counted = getenv("KILL_CALLS");
    fatal_call = atol(getenv("KILL_AT"));
    unsetenv("LD_PRELOAD"); /* for the symbolizer */
}

__attribute__((destructor)) static void end(void) {
    dprintf(STDERR_FILENO, "calls=%ld\n", (long)calls);
}

#define COUNTED(type, name, parameters, arguments)                                                                     \
    type name parameters {                                                                                             \
        if (strstr(counted, #name) && ++calls == fatal_call)                                                           \
            raise(SIGKILL);                                                                                            \
        return ((typeof(name) *)dlsym(RTLD_NEXT, #name))arguments;                                                     \
    }

COUNTED(ssize_t, pwrite64, (int fd, const void *data, size_t len, off64_t at), (fd, data, len, at))
COUNTED(int, ftruncate64, (int fd, off64_t len), (fd, len))
COUNTED(int, fdatasync, (int fd), (fd))
COUNTED(int, fsync, (int fd), (fd))
COUNTED(int, fflush, (FILE * stream), (stream))
COUNTED(int, rename, (const char *from, const char *to), (from, to))
COUNTED(int, link, (const char *from, const char *to), (from, to))
COUNTED(int, unlink, (const char *path), (path))
