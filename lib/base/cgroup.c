#include "lib/base/cgroup.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <sys/param.h>

/* Version 1 writes "no limit" as the largest number of whole pages that fits 63 bits. */
static const uint64_t NO_LIMIT_FROM = UINT64_C(1) << 62;

static bool lists_memory(char *controllers) {
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "memory") == 0)
            return true;
    return false;
}

/* Each line is NUMBER:CONTROLLERS:PATH. Version 2 has no list, and has the memory controller unless version 1 does. */
static bool read_membership(struct cgroup *out, int process) {
    SCOPED(procfs_lines_deinit) struct procfs_lines lines;
    procfs_lines_init(&lines, process, "cgroup");
    for (char *path; out->version != 1 && (path = procfs_lines_next(&lines));) {
        (void)strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (path && (!controllers[0] || lists_memory(controllers))) {
            out->version = controllers[0] ? 1 : 2;
            memcpy(out->folder, path, strlen(path) + 1);
        }
    }
    return out->version;
}

/* In a mount's paths, a space or a backslash is a backslash and three octal digits. */
static char *unescape(char *path) {
    char *to = path;
    for (const char *from = path; *from; to++) {
        if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)(((from[1] - '0') << 6) | ((from[2] - '0') << 3) | (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return path;
}

/* The line is "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE OPTIONS". If that mount shows the group, this turns
 * the group's path into its folder. */
static bool resolve_in_mount(struct cgroup *cgroup, char *line) {
    enum { FIELDS_BEFORE_ROOT = 3 };
    const char *type = cgroup->version == 1 ? " - cgroup " : " - cgroup2 ";
    if (!strstr(line, type) || (cgroup->version == 1 && !lists_memory(strrchr(line, ' ') + 1)))
        return false;
    for (int i = 0; i < FIELDS_BEFORE_ROOT; i++)
        (void)strsep(&line, " ");
    char *root = strsep(&line, " "), *point = strsep(&line, " ");
    if (!point)
        return false;
    size_t root_len = strcmp(unescape(root), "/") == 0 ? 0 : strlen(root);
    if (strncmp(cgroup->folder, root, root_len) != 0)
        return false;
    char *below = cgroup->folder + root_len;
    /* A group outside the reader's cgroup namespace has a path that starts with "/..". */
    if ((below[0] && below[0] != '/') || strncmp(below, "/..", strlen("/..")) == 0)
        return false;
    size_t point_len = strlen(unescape(point));
    _Static_assert(2 * sizeof((struct procfs_lines){0}.buffer) <= sizeof cgroup->folder, "two lines fit");
    memmove(cgroup->folder + point_len, below, strlen(below) + 1);
    memcpy(cgroup->folder, point, point_len);
    return true;
}

bool cgroup_find(struct cgroup *out, int process, int reader) {
    out->version = 0;
    if (!read_membership(out, process))
        return false;
    SCOPED(procfs_lines_deinit) struct procfs_lines mounts;
    procfs_lines_init(&mounts, reader, "mountinfo");
    for (char *line; (line = procfs_lines_next(&mounts));)
        if (resolve_in_mount(out, line))
            return true;
    out->version = 0;
    return false;
}

static int open_folder(const struct cgroup *cgroup) {
    return cgroup->version ? open(cgroup->folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
}

/* Every folder of the hierarchy has cgroup.procs. Its memory.max is "max", a number, or absent. */
static uint64_t lowest_maximum(int folder) {
    struct stat status;
    uint64_t own = UINT64_MAX;
    if (fstatat(folder, "cgroup.procs", &status, 0) != 0)
        return own;
    (void)procfs_read_number(folder, "memory.max", "", &own);
    SCOPED(fd_scoped) int parent = openat(folder, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    uint64_t above = lowest_maximum(parent);
    return MIN(own, above);
}

bool cgroup_read_limit(const struct cgroup *cgroup, struct memory_figures *memory) {
    SCOPED(fd_scoped) int folder = open_folder(cgroup);
    uint64_t limit = UINT64_MAX;
    if (cgroup->version == 1)
        (void)procfs_read_number(folder, "memory.stat", "hierarchical_memory_limit ", &limit);
    else
        limit = lowest_maximum(folder);
    if (limit >= NO_LIMIT_FROM)
        return false;
    memory_set(memory, MEMORY_LIMIT, limit);
    return true;
}

bool cgroup_read_kills(const struct cgroup *cgroup, uint64_t *kills) {
    SCOPED(fd_scoped) int folder = open_folder(cgroup);
    return procfs_read_number(folder, cgroup->version == 1 ? "memory.oom_control" : "memory.events", "oom_kill ",
                              kills);
}

bool cgroup_read_others_kills(const struct cgroup *cgroup, int process, uint64_t *kills) {
    uint64_t counted;
    if (!cgroup_read_kills(cgroup, &counted))
        return false;
    if (counted != *kills && !procfs_is_killed(process))
        *kills = counted;
    return true;
}
