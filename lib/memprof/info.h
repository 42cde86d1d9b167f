/* The numbers of one allocation site: LLVM's MemInfoBlock. */
#pragma once

#include "lib/profile/profile.h"

/* The numbers are those of an indexed profile's schema. */
enum memprof_tag {
    TAG_ALLOC_COUNT = 1,
    TAG_TOTAL_ACCESS_COUNT,
    TAG_MIN_ACCESS_COUNT,
    TAG_MAX_ACCESS_COUNT,
    TAG_TOTAL_SIZE,
    TAG_MIN_SIZE,
    TAG_MAX_SIZE,
    TAG_ALLOC_TIMESTAMP,
    TAG_DEALLOC_TIMESTAMP,
    TAG_TOTAL_LIFETIME,
    TAG_MIN_LIFETIME,
    TAG_MAX_LIFETIME,
    TAG_ALLOC_CPU_ID,
    TAG_DEALLOC_CPU_ID,
    TAG_NUM_MIGRATED_CPU,
    TAG_NUM_LIFETIME_OVERLAPS,
    TAG_NUM_SAME_ALLOC_CPU,
    TAG_NUM_SAME_DEALLOC_CPU,
    TAG_DATA_TYPE_ID,
    TAG_TOTAL_ACCESS_DENSITY,
    TAG_MIN_ACCESS_DENSITY,
    TAG_MAX_ACCESS_DENSITY,
    TAG_TOTAL_LIFETIME_ACCESS_DENSITY,
    TAG_MIN_LIFETIME_ACCESS_DENSITY,
    TAG_MAX_LIFETIME_ACCESS_DENSITY,
    TAG_ACCESS_HISTOGRAM_SIZE,
    TAG_ACCESS_HISTOGRAM,
    TAG_END
};

/* A set of tags. */
typedef uint32_t memprof_schema;
#define TAG_BIT(tag) ((memprof_schema)1 << (tag))
#define SCHEMA_FULL (TAG_BIT(TAG_END) - TAG_BIT(TAG_ALLOC_COUNT))
/* All that clang reads. */
#define SCHEMA_CLANG                                                                                                   \
    (TAG_BIT(TAG_ALLOC_COUNT) | TAG_BIT(TAG_TOTAL_SIZE) | TAG_BIT(TAG_TOTAL_LIFETIME) |                                \
     TAG_BIT(TAG_TOTAL_LIFETIME_ACCESS_DENSITY))

/* Removes the least tag from a schema that is not empty: for (memprof_schema left = schema; left;) tag = ... */
static inline enum memprof_tag memprof_schema_pop(memprof_schema *schema) {
    enum memprof_tag tag = (enum memprof_tag)__builtin_ctz(*schema);
    *schema &= *schema - 1;
    return tag;
}

struct memprof_tag_spec {
    const char *name; /* LLVM's, such as "AllocCount" */
    unsigned bytes;   /* its width in a file: 4 or 8 */
    enum field field; /* FIELD_COUNT if a profile does not keep it, as it depends on the order of combining */
};

/* By tag; entry 0 is unused. */
extern const struct memprof_tag_spec memprof_tags[TAG_END];

static inline uint64_t memprof_tag_max(enum memprof_tag tag) {
    return memprof_tags[tag].bytes == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
}

struct memprof_info {
    uint64_t values[TAG_END]; /* by tag */
};

/* The fields of a profile that hold these tags. */
field_set memprof_schema_fields(memprof_schema schema);
/* The tags that these fields fill. */
memprof_schema memprof_fields_schema(field_set fields);

/* What `total` becomes when a `count` above 32 bits is lowered to UINT32_MAX, so that the average stays. */
static inline uint64_t memprof_scale_total(uint64_t total, uint64_t count) {
    if (count <= UINT32_MAX)
        return total;
    return (uint64_t)((((unsigned __int128)total * UINT32_MAX) + (count / 2)) / count);
}
