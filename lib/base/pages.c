#include "lib/base/pages.h"

#include <limits.h>
#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { WORTHWHILE_BYTES = 4 << 20, OWN_MAPPING_BYTES = 32 << 20, DEFAULT_MAX_MAPPINGS = 65536 };

void *pages_prefer_huge(void *block) {
    size_t bytes = malloc_usable_size(block);
    if (bytes >= WORTHWHILE_BYTES) {
        /* From the start of the page, so that the block's own mapping stays in one piece for realloc. */
        size_t before = (uintptr_t)block % (size_t)getpagesize();
        madvise((char *)block - before, before + bytes, MADV_HUGEPAGE);
    }
    return block;
}

void pages_keep_freed(size_t bytes) {
    /* The other arenas can be neither advised as a whole nor shrunk by malloc_trim(). */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
    mallopt(M_TRIM_THRESHOLD, (int)MIN(bytes, INT_MAX));
}

void pages_prepare_heap(size_t bytes) {
    pages_keep_freed(INT_MAX);
    mallopt(M_MMAP_MAX, 0);
    free(pages_prefer_huge(malloc(MIN(bytes, INT_MAX / 2))));
    mallopt(M_MMAP_MAX, DEFAULT_MAX_MAPPINGS);
}
