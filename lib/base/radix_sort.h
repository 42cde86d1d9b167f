/* A stable sort by 64-bit key, in linear time. It passes only over the bits in which keys differ. */
#pragma once

#include "lib/base/err.h"

#include <stddef.h>

struct __attribute__((packed, aligned(4))) keyed {
    uint64_t key;
    uint32_t value;
};

/* Orders by `major`, then by `minor`. */
static inline uint64_t key_of_pair(uint32_t major, uint32_t minor) {
    return (uint64_t)major << 32 | minor;
}

/* A failure leaves the items as they were. */
bool radix_sort(struct keyed *items, size_t count, struct err *err);

/* How many of `count` > 0 items in a row have the first one's key. */
static inline size_t keyed_run(const struct keyed *items, size_t count) {
    size_t run = 1;
    while (run < count && items[run].key == items[0].key)
        run++;
    return run;
}
