/* Adds up blocks of one catalog in arrays that are indexed by stack number. A stack whose values all come to 0 is left
 * out, so the result is the same whether a report was never added, or added and taken away again. */
#pragma once

#include "lib/store/db/block.h"
#include "lib/store/db/db.h"
#include "lib/store/db/period.h"

/* A zeroed one is ready to be started. */
struct sum {
    int64_t catalog;
    size_t limit, cap; /* of the catalog's stack numbers; of the arrays */
    field_set fields;  /* that some block has brought */
    uint8_t *states;
    VEC(uint32_t) stacks;            /* that have been touched; after sum_finish(), those of the result, ascending */
    uint128_t *totals[FIELD_COUNT];  /* they wrap, so that a weight can be negative */
    uint64_t *extremes[FIELD_COUNT]; /* minimums are complemented, so that zeroed memory is the identity */
    uint64_t rows_added;             /* since it was zeroed */
    struct block block, scratch;     /* for the caller to decode into */
};

void sum_deinit(struct sum *sum);
/* Empties it. That takes time only for the stacks that it had. */
bool sum_start(struct sum *sum, struct db *db, int64_t catalog, struct err *err);
/* Adds the rows that sum->block has read, with their gauges and counters times `weight`. With `keeps_zeros`, and if it
 * has minimums or maximums, its stacks stay in the result whatever their values. */
bool sum_add_rows(struct sum *sum, int64_t weight, bool keeps_zeros, struct err *err);
void sum_finish(struct sum *sum);

/* Of a field that is no gauge. */
static inline uint64_t sum_value(const struct sum *sum, enum field field, uint32_t stack) {
    if (FIELD_BIT(field) & FIELDS_SUMMED)
        return (uint64_t)MIN(sum->totals[field][stack], UINT64_MAX);
    return sum->extremes[field][stack] ^ field_identity(field);
}

/* Whether a counter has reached its greatest value, so that nothing can be taken from it again. */
bool sum_is_saturated(const struct sum *sum);
/* Appends a finished sum as a block. */
bool sum_encode(const struct sum *sum, struct buf *out, struct err *err);
