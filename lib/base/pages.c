#include "lib/base/pages.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WORTHWHILE_BYTES = 4 << 20 };

void *pages_prefer_huge(void *block) {
    size_t bytes = malloc_usable_size(block);
    if (bytes >= WORTHWHILE_BYTES) {
        /* From the start of the page, so that the block's own mapping stays in one piece for realloc. */
        size_t before = (uintptr_t)block % (size_t)getpagesize();
        madvise((char *)block - before, before + bytes, MADV_HUGEPAGE);
    }
    return block;
}
