/* XXH3, with the widest vector instructions that the processor has. The values are the same on every host. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hash128 {
    uint64_t low, high;
};

uint64_t hash64(const void *data, size_t len, uint64_t seed);
struct hash128 hash128(const void *data, size_t len);

static inline bool hash128_equal(struct hash128 a, struct hash128 b) {
    return a.low == b.low && a.high == b.high;
}

/* Spreads an integer key for an id_index. Different keys give different results. */
static inline uint64_t hash_integer(uint64_t key) {
    key = (key ^ (key >> 32)) * 0x9e3779b97f4a7c15U;
    return key ^ (key >> 32);
}
