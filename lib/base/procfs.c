#include "lib/base/procfs.h"

#include "lib/base/command_line.h"
#include "lib/base/file.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { KIB = 1024 };

int procfs_open(pid_t pid) {
    char path[sizeof "/proc/thread-self"] = "/proc/thread-self";
    if (pid)
        snprintf(path, sizeof path, "/proc/%u", (unsigned)pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void procfs_lines_init(struct procfs_lines *lines, int folder, const char *name) {
    lines->fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    lines->start = lines->end = 0;
}

void procfs_lines_deinit(struct procfs_lines *lines) {
    fd_scoped(&lines->fd);
}

char *procfs_lines_next(struct procfs_lines *lines) {
    for (bool too_long = false;;) {
        char *line = lines->buffer + lines->start;
        size_t len = lines->end - lines->start;
        char *newline = memchr(line, '\n', len);
        if (newline) {
            *newline = '\0';
            lines->start += (size_t)(newline - line) + 1;
            if (!too_long)
                return line;
            too_long = false;
            continue;
        }
        if (len == sizeof lines->buffer) {
            too_long = true;
            len = 0;
        }
        memmove(lines->buffer, line, len);
        lines->start = 0;
        lines->end = len;
        ssize_t got = read(lines->fd, lines->buffer + len, sizeof lines->buffer - len);
        if (got <= 0)
            return NULL;
        lines->end += (size_t)got;
    }
}

static bool number_after(const char *line, const char *key, uint64_t *out) {
    char *end;
    if (strncmp(line, key, strlen(key)) != 0)
        return false;
    uint64_t number = strtoull(line + strlen(key), &end, 10);
    if (end == line + strlen(key))
        return false;
    *out = number;
    return true;
}

bool procfs_read_number(int folder, const char *name, const char *key, uint64_t *out) {
    SCOPED(procfs_lines_deinit) struct procfs_lines lines;
    procfs_lines_init(&lines, folder, name);
    for (const char *line; (line = procfs_lines_next(&lines));)
        if (number_after(line, key, out))
            return true;
    return false;
}

static bool read_sizes(int process, const char *name, const char *resident, const char *files,
                       struct memory_figures *memory) {
    SCOPED(procfs_lines_deinit) struct procfs_lines lines;
    procfs_lines_init(&lines, process, name);
    bool found = false;
    for (const char *line; (line = procfs_lines_next(&lines));) {
        uint64_t kib;
        if (number_after(line, resident, &kib)) {
            memory_set(memory, MEMORY_RESIDENT, kib * KIB);
            found = true;
        } else if (number_after(line, files, &kib)) {
            memory_set(memory, MEMORY_FILES, kib * KIB);
        }
    }
    return found;
}

bool procfs_read_memory(int process, struct memory_figures *memory) {
    return read_sizes(process, "smaps_rollup", "Pss:", "Pss_File:", memory) ||
           read_sizes(process, "status", "VmRSS:", "RssFile:", memory);
}

bool procfs_read_rss(int process, uint64_t *bytes) {
    if (!procfs_read_number(process, "status", "VmRSS:", bytes))
        return false;
    *bytes *= KIB;
    return true;
}

bool procfs_is_killed(int process) {
    static const char key[] = "ShdPnd:"; /* the signals that are pending, in hex */
    SCOPED(procfs_lines_deinit) struct procfs_lines lines;
    procfs_lines_init(&lines, process, "status");
    for (const char *line; (line = procfs_lines_next(&lines));)
        if (strncmp(line, key, strlen(key)) == 0)
            return strtoull(line + strlen(key), NULL, 16) >> (SIGKILL - 1) & 1;
    return true;
}

bool procfs_read_parent(int process, uint32_t *parent_pid) {
    uint64_t number;
    if (!procfs_read_number(process, "status", "PPid:", &number))
        return false;
    *parent_pid = (uint32_t)number;
    return true;
}

bool procfs_read_command(int process, char out[static COMMAND_MAX_BYTES + 1]) {
    SCOPED(fd_scoped) int fd = openat(process, "cmdline", O_RDONLY | O_CLOEXEC);
    uint8_t arguments[COMMAND_READ_BYTES];
    ssize_t len = read(fd, arguments, sizeof arguments);
    command_line_show((struct bytes){arguments, len > 0 ? (size_t)len : 0}, out);
    return out[0];
}
