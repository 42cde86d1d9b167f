#include "lib/base/vec.h"

#include "lib/base/pages.h"

void *vec_grow(void *items, size_t len, size_t *cap, size_t extra, size_t item_bytes) {
    enum { FIRST_CAP = 8 };
    size_t wanted;
    if (__builtin_add_overflow(len, extra, &wanted))
        return items;
    if (wanted < *cap * 2)
        wanted = *cap * 2;
    if (wanted < FIRST_CAP)
        wanted = FIRST_CAP;
    size_t bytes;
    if (__builtin_mul_overflow(wanted, item_bytes, &bytes))
        return items;
    void *grown = realloc(items, bytes);
    if (!grown)
        return items;
    *cap = wanted;
    return pages_prefer_huge(grown);
}

void *vec_floor_of(const void *items, size_t len, size_t item_bytes, uint64_t key) {
    char *first = (char *)items;
    size_t low = 0, high = len;
    while (low < high) {
        size_t middle = low + ((high - low) / 2);
        if (*(const uint64_t *)(first + (middle * item_bytes)) <= key)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? first + ((low - 1) * item_bytes) : NULL;
}
