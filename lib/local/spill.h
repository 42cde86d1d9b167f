/* Records that are written once and read back later. All but the newest lie in an unnamed temporary file; where none
 * can be written, they stay in memory. A zeroed one is empty. Thread: any number of readers, or one writer. */
#pragma once

#include "lib/base/buf.h"

struct spill {
    struct buf newest;
    uint64_t file_bytes;
    int fd; /* valid if there are file_bytes */
    bool stays_in_memory;
};

struct spilled {
    uint64_t offset;
    size_t bytes;
};

void spill_deinit(struct spill *spill);
bool spill_write(struct spill *spill, struct bytes record, struct spilled *out, struct err *err);
/* Replaces the content of *out. */
bool spill_read(const struct spill *spill, struct spilled record, struct buf *out, struct err *err);
