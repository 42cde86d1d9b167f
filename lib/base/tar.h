/* Writes a folder as a ustar archive. */
#pragma once

#include "lib/base/file.h"

#include <stdatomic.h>

struct tar {
    FILE *out;
    const atomic_bool *cancelled;  /* may be NULL */
    uint64_t files, content_bytes; /* written so far */
};

/* Writes the files and folders below `folder`, which nobody changes meanwhile, and ends the archive. Their names are
 * relative to it, and only their owner may read them. */
bool tar_write(struct tar *tar, const char *folder, struct err *err);
