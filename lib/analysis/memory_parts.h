/* Resident memory split into parts that add up, and what the split means. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/json.h"
#include "lib/profile/coverage.h"

enum memory_part { PART_HEAP, PART_ALLOCATOR, PART_MAPPED, PART_FILES, PART_OTHER, PART_COUNT };

struct memory_parts {
    uint64_t resident_bytes;
    uint64_t bytes[PART_COUNT];
    bool known[PART_COUNT]; /* one that is not lies inside PART_OTHER */
};

extern const char *const memory_part_names[PART_COUNT];

/* From the memory figures among `fields`. Without a resident size, no part is known. */
struct memory_parts memory_parts_of(field_set fields, const uint64_t totals[static TOTAL_COUNT]);
enum memory_part memory_parts_largest(const struct memory_parts *parts);
/* Appends sentences that say which part is the largest, and what to try. */
void memory_parts_explain(const struct memory_parts *parts, struct buf *out);
/* An object with the known parts. */
json_t *json_of_memory_parts(const struct memory_parts *parts);
