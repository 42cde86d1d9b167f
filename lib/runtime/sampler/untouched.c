#include "lib/runtime/sampler/untouched.h"

#include "lib/base/err.h"
#include "lib/base/smaps.h"
#include "lib/base/vec.h"

#include <fcntl.h>

void untouched_read(struct untouched *untouched, uintptr_t end) {
    SCOPED(procfs_lines_deinit) struct procfs_lines lines;
    procfs_lines_init(&lines, AT_FDCWD, "/proc/thread-self/smaps");
    untouched->count = 0;
    for (struct smaps_entry entry = {0}; entry.end < end && smaps_next(&lines, &entry);) {
        if (entry.referenced_bytes)
            continue;
        if (untouched->count && untouched->ranges.at[untouched->count - 1].end == entry.start)
            untouched->ranges.at[untouched->count - 1].end = entry.end;
        else if (pages_reserve(&untouched->ranges, untouched->count + 1))
            untouched->ranges.at[untouched->count++] = (struct table_mapping){entry.start, entry.end};
    }
}

bool untouched_covers(const struct untouched *untouched, uintptr_t start, uintptr_t end) {
    const struct table_mapping *range = vec_floor_of(untouched->ranges.at, untouched->count, sizeof *range, start);
    return range && start < range->end && end <= range->end;
}
