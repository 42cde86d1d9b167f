/* Reads /proc/PID/smaps, a mapping at a time. Like procfs.h, it allocates nothing. */
#pragma once

#include "lib/base/procfs.h"

enum smaps_kind {
    SMAPS_ANONYMOUS, /* private or shared, and the heap that brk() makes */
    SMAPS_FILE,
    SMAPS_KERNELS, /* the main stack, the vDSO and the like */
};

struct smaps_entry {
    uint64_t start, end;
    enum smaps_kind kind;
    bool accessible, is_brk_heap;
    uint64_t resident_bytes;     /* with shared pages counted whole */
    uint64_t proportional_bytes; /* with each divided among the processes that share it */
    uint64_t anonymous_bytes;    /* of a file's mapping, the pages that the process has written */
    uint64_t referenced_bytes;
};

/* False at the end. */
bool smaps_next(struct procfs_lines *lines, struct smaps_entry *out);
