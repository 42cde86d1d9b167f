/* The parts of the address space in which no page has been referenced since its bit was cleared. */
#pragma once

#include "lib/base/sampler_table.h"
#include "lib/runtime/sampler/pages.h"

/* A zeroed one is empty. */
struct untouched {
    PAGES(struct table_mapping) ranges; /* ascending */
    size_t count;
};

/* Replaces the ranges with those up to that address; reading on would cost time. If the kernel does not tell, there
 * are none. */
void untouched_read(struct untouched *untouched, uintptr_t end);
bool untouched_covers(const struct untouched *untouched, uintptr_t start, uintptr_t end);
