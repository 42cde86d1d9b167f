/* Adds up blocks of one catalog in arrays that are indexed by stack number. */
#pragma once

#include "lib/base/memory_pool.h"
#include "lib/store/block.h"
#include "lib/store/internal.h"

/* A zeroed one can be ended. */
struct sum {
    size_t limit;     /* of the catalog's stack numbers */
    field_set fields; /* that some block has brought */
    bool *present;
    uint64_t *values[STORED_FIELD_COUNT];    /* minimums are complemented, so that zeroed memory is the identity */
    uint128_t *weighted[STORED_FIELD_COUNT]; /* the in-use fields; it wraps, so that a weight can be negative */
    uint64_t rows_added;
    struct block block, scratch; /* for the caller to decode into */
};

bool sum_init(struct sum *sum, struct db *db, int64_t catalog, struct err *err);
void sum_deinit(struct sum *sum);
/* Adds sum->block, which has been opened, less `base` unless that is NULL, and with its in-use values multiplied by
 * `weight`. */
bool sum_add_block(struct sum *sum, const struct block *base, int64_t weight, struct err *err);
/* Appends the sum as a block. */
bool sum_encode(const struct sum *sum, struct buf *out, struct err *err);
/* Combines the sum into the profile, which has its fields already. In-use values go to weighted[field][id], which is
 * grown along with the profile, to be averaged once all catalogs are in. */
struct weighted_columns {
    VEC(uint128_t) of[FIELD_INUSE_BYTES + 1];
};
bool sum_emit(const struct sum *sum, struct db *db, int64_t catalog, struct reservation *reservation,
              struct profile *profile, struct weighted_columns *weighted, struct err *err);

/* Rounds to the nearest integer. */
static inline uint64_t weighted_average(uint128_t weighted, int64_t duration_ms) {
    uint128_t average = duration_ms > 1 ? (weighted + (uint64_t)(duration_ms / 2)) / (uint64_t)duration_ms : weighted;
    return average > UINT64_MAX ? UINT64_MAX : (uint64_t)average;
}
