#include "lib/base/pages.h"

#include "lib/base/parallel.h"

#include <limits.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { WORTHWHILE_BYTES = 4 << 20, OWN_MAPPING_BYTES = 32 << 20, LINE_BYTES = 64 };

static bool is_short_run;

void *pages_prefer_huge(void *block) {
    size_t bytes = malloc_usable_size(block);
    if (bytes >= WORTHWHILE_BYTES && !is_short_run) {
        /* From the start of the page, so that the block's own mapping stays in one piece for realloc. */
        size_t before = (uintptr_t)block % (size_t)getpagesize();
        madvise((char *)block - before, before + bytes, MADV_HUGEPAGE);
    }
    return block;
}

static bool clear_lines(void *table, struct range lines, struct err *err) {
    (void)err;
    memset((char *)table + (lines.first * LINE_BYTES), 0, (lines.end - lines.first) * LINE_BYTES);
    return true;
}

void *pages_for_table(size_t count, size_t item_bytes) {
    size_t lines = howmany(count, LINE_BYTES / item_bytes);
    void *table = pages_prefer_huge(reallocarray(NULL, lines, LINE_BYTES));
    struct err none;
    if (table)
        (void)parallel_ranges(lines, clear_lines, table, &none);
    return table;
}

void pages_keep_freed(size_t bytes) {
    /* The other arenas can be neither advised as a whole nor shrunk by malloc_trim(). */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
    mallopt(M_TRIM_THRESHOLD, (int)MIN(bytes, INT_MAX));
}

void pages_for_short_run(void) {
    is_short_run = true;
    pages_keep_freed(INT_MAX);
}
