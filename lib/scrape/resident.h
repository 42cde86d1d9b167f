/* Splits a sampled process's resident memory into its parts. */
#pragma once

#include "lib/base/process.h"
#include "lib/base/sampler_table.h"

#include <stddef.h>

/* What the process's table says. */
struct resident_clues {
    uint64_t inuse_bytes;
    struct table_mapping *mappings; /* in any order, which is changed */
    size_t mapping_count;
};

/* Reads the process's open smaps and, unless that is -1, its pagemap. Sets every figure but the limit. False if smaps
 * is empty, as it is once the process has gone. */
bool resident_split(int smaps, int pagemap, const struct resident_clues *clues, struct memory_figures *memory);
