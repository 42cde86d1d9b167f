#include "lib/base/hash.h"

#ifdef __x86_64__
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

uint64_t hash64(const void *data, size_t len, uint64_t seed) {
    return XXH3_64bits_withSeed(data, len, seed);
}

struct hash128 hash128(const void *data, size_t len) {
    XXH128_hash_t hash = XXH3_128bits(data, len);
    return (struct hash128){hash.low64, hash.high64};
}
