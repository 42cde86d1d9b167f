/* What the kernel's files tell of a process. Nothing here allocates, locks or keeps a descriptor, so it serves inside
 * users' programs as well as in the daemon. Each function is false if the file is absent, refused or not as expected,
 * and may change errno. `process` is a descriptor of a folder /proc/PID, which stays bound to that life of the pid. */
#pragma once

#include "lib/base/process.h"

#include <stddef.h>
#include <sys/types.h>

/* The folder, or -1. Pid 0 is the calling thread, which still shows its process's memory after main() has left. */
int procfs_open(pid_t pid);

/* Sets MEMORY_RESIDENT and MEMORY_FILES. It walks the page tables, which takes milliseconds for each GiB. For another
 * user's process, which does not allow that, shared pages count whole. */
bool procfs_read_memory(int process, struct memory_figures *memory);
/* The resident size with shared pages counted whole, which costs microseconds. */
bool procfs_read_rss(int process, uint64_t *bytes);
bool procfs_read_parent(int process, uint32_t *parent_pid);
/* Whether it has been sent SIGKILL, or is gone. Freeing a large heap can take it seconds. */
bool procfs_is_killed(int process);
/* The arguments, with spaces between them; cut if they are too long. */
bool procfs_read_command(int process, char out[static COMMAND_MAX_BYTES + 1]);

/* Reads a kernel's file of any length through a buffer of its own. */
struct procfs_lines {
    int fd;
    size_t start, end;
    char buffer[2048];
};

/* `name` is relative to the descriptor `folder`. A file that cannot be opened has no lines. */
void procfs_lines_init(struct procfs_lines *lines, int folder, const char *name);
void procfs_lines_deinit(struct procfs_lines *lines);
/* The next line, without its newline, or NULL. It passes over any that is longer than the buffer. */
char *procfs_lines_next(struct procfs_lines *lines);
/* The number that follows `key` on the first line that starts so, such as "PPid:" or "oom_kill ". */
bool procfs_read_number(int folder, const char *name, const char *key, uint64_t *out);
