/* The calls with which SQLite and our own code change files. Syncs are counted and then left out, for speed. */
#include "tests/faults/inject/fault.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A full disk spares the files that are in memory. */
static bool strikes_file(int fd) {
    char path[32], target[8] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return fault_is_for_writes() && readlink(path, target, sizeof target - 1) > 0 && strcmp(target, "/memfd:") != 0 &&
           fault_strikes_write();
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */
FAULT_EXPORTED ssize_t pwrite64(int fd, const void *data, size_t len, off64_t offset) {
    return strikes_file(fd) ? -1 : syscall(SYS_pwrite64, fd, data, len, offset);
}

FAULT_EXPORTED int ftruncate64(int fd, off64_t len) {
    return strikes_file(fd) ? -1 : (int)syscall(SYS_ftruncate, fd, len);
}

FAULT_EXPORTED int fsync(int fd) {
    (void)fd;
    return fault_strikes_write() ? -1 : 0;
}

FAULT_EXPORTED int fdatasync(int fd) {
    return fsync(fd);
}

FAULT_EXPORTED int rename(const char *from, const char *to) {
    return fault_strikes_write() ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

FAULT_EXPORTED int link(const char *from, const char *to) {
    return fault_strikes_write() ? -1 : linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

FAULT_EXPORTED int mkdir(const char *path, mode_t mode) {
    return fault_strikes_write() ? -1 : mkdirat(AT_FDCWD, path, mode);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Nothing can stand in for stdio's own write(). So the stream is flushed into /dev/full, which loses what it holds and
 * marks it just as a full disk does, and then gets its file back. */
size_t real_fwrite(const void *data, size_t size, size_t count, FILE *stream) __asm__("__real_fwrite");
int real_fflush(FILE *stream) __asm__("__real_fflush");
size_t failing_fwrite(const void *data, size_t size, size_t count, FILE *stream) __asm__("__wrap_fwrite");
int failing_fflush(FILE *stream) __asm__("__wrap_fflush");

static bool fail_stream(FILE *stream) {
    int fd = stream && stream != stdout && stream != stderr ? fileno(stream) : -1;
    if (fd < 0 || !strikes_file(fd))
        return false;
    int file = dup(fd), full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    if (file < 0 || full < 0)
        abort();
    dup2(full, fd);
    fputc(0, stream);
    real_fflush(stream);
    dup3(file, fd, O_CLOEXEC);
    close(file);
    close(full);
    return true;
}

size_t failing_fwrite(const void *data, size_t size, size_t count, FILE *stream) {
    return fail_stream(stream) ? 0 : real_fwrite(data, size, count, stream);
}

int failing_fflush(FILE *stream) {
    return fail_stream(stream) ? EOF : real_fflush(stream);
}
