#include "lib/runtime/common/modules.h"

#include "lib/base/file.h"
#include "lib/base/times.h"
#include "lib/runtime/common/binary.h"

#include <fcntl.h>
#include <sys/stat.h>

bool modules_read_map(struct region *out, struct err *err) {
    SCOPED(fd_scoped) int fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? err_errno(err, "cannot open /proc/thread-self/maps") : region_read(out, fd, 0, SIZE_MAX, err);
}

/* A file that an upgrade has replaced still has its headers in memory. They are read through the kernel, so a
 * dlclose() at the same moment cannot make this crash. */
static struct build_id read_from_memory(const struct map_line *wanted, struct bytes map) {
    struct lines lines = lines_over(map);
    struct map_line line;
    uint64_t base = 0;
    for (struct bytes text; lines_next(&lines, &text);) {
        if (!map_line_parse(text, &line) || line.inode != wanted->inode)
            continue;
        /* lld maps a small file's first page once for each segment. */
        if (line.offset == 0)
            base = line.start;
        if (line.start == wanted->start && base) {
            SCOPED(fd_scoped) int memory = open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
            return binary_build_id(memory, base);
        }
    }
    return (struct build_id){0};
}

struct build_id modules_identify(const struct map_line *line, int64_t time_ms, struct bytes map) {
    char path[PATH_MAX];
    struct stat status;
    if (map_line_is_deleted(line) || !map_path_copy(line->path, path, sizeof path))
        return read_from_memory(line, map);
    SCOPED(fd_scoped) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_ino != line->inode)
        return read_from_memory(line, map);
    /* A plugin that was rebuilt and loaded again since can have both its old inode and its old address. */
    if (time_of_timespec(status.st_ctim) > time_ms)
        return (struct build_id){0};
    return binary_build_id(fd, 0);
}
