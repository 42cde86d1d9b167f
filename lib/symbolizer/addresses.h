/* The addresses that are being looked up. Tables are never built from DWARF: it is read once, past this short list. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Ascending and distinct. */
struct addresses {
    const uint64_t *at;
    size_t count;
    /* Where the file's code starts. A linker leaves the DWARF of what it discards at or near 0, where it may seem to
     * overlap live code, so a range that starts below this counts for nothing. */
    uint64_t lowest_code;
};

/* The index of the first that is at least `start`; `count` if there is none, or if `start` is that of discarded code.
 */
static inline size_t addresses_from(const struct addresses *addresses, uint64_t start) {
    size_t low = 0, high = addresses->count;
    if (start < addresses->lowest_code)
        return high;
    while (low < high) {
        size_t middle = low + ((high - low) / 2);
        if (addresses->at[middle] < start)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
