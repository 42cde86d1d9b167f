/* The control group that limits a process's memory, in version 1 or 2. Like procfs.h, it allocates nothing. */
#pragma once

#include "lib/base/procfs.h"

#include <limits.h>

/* A zeroed one is no group, of which nothing is known. */
struct cgroup {
    int version;
    char folder[PATH_MAX];
};

/* Finds the group of `process` among the mounts of `reader`, the caller. Both are from procfs_open(), and may be the
 * same. After a failure *out is no group. */
bool cgroup_find(struct cgroup *out, int process, int reader);
/* Sets MEMORY_LIMIT to the lowest limit of the group and those above it. False if there is none. */
bool cgroup_read_limit(const struct cgroup *cgroup, struct memory_figures *memory);
/* How many of its processes the kernel has killed for memory so far. */
bool cgroup_read_kills(const struct cgroup *cgroup, uint64_t *kills);
/* Sets *kills to the same, unless the process is gone or being killed: the last of them may then be its own. */
bool cgroup_read_others_kills(const struct cgroup *cgroup, int process, uint64_t *kills);
