/* The numbers of one profile or roll-up: rows in the order of their stack numbers, stored column by column.
 *
 * The bytes are varints for the number of rows and the set of columns; then streams, each a varint length and a zstd
 * frame of one varint a row; then XXH3-64 of all that. The first stream has the gaps between stack numbers. Each
 * column has a stream of zigzag differences from what earlier columns predict. A total that goes with a count has
 * its mean there, and a second stream of remainders. Differences wrap, so any values survive. */
#pragma once

#include "lib/base/buf.h"
#include "lib/profile/profile.h"

#include <zstd.h>

/* The columns are the fields, and the upper halves of in-use values that were multiplied by time. */
enum { COLUMN_INUSE_OBJECTS_HIGH = FIELD_COUNT, COLUMN_INUSE_BYTES_HIGH, COLUMN_COUNT };
typedef uint32_t column_set;

enum { SUMMED_FIELD_COUNT = FIELD_MIN_ACCESSES };
#define FIELDS_SUMMED (FIELD_BIT(SUMMED_FIELD_COUNT) - 1)

static inline unsigned column_high(enum field field) {
    return COLUMN_INUSE_OBJECTS_HIGH + (field - FIELD_INUSE_OBJECTS);
}

/* What to encode. It borrows everything. */
struct block_source {
    size_t rows;
    const uint32_t *stacks; /* ascending */
    const uint32_t *order;  /* where each row's values are in the columns */
    column_set columns;
    const uint64_t *values[COLUMN_COUNT];
};

/* Appends to *out. */
bool block_encode(const struct block_source *source, struct buf *out, struct err *err);

/* A decoded block. A zeroed one is ready, and decoding into it again reuses its memory. */
struct block {
    size_t rows;
    column_set columns; /* those that were asked for and exist */
    VEC(uint32_t) stacks;
    VEC(uint64_t) values[COLUMN_COUNT];
    struct buf streams[1 + (2 * COLUMN_COUNT)];
    ZSTD_DCtx *zstd;
};

void block_deinit(struct block *block);
/* Decodes the stack numbers and those of `wanted` that it has. In-use fields bring their upper halves. */
bool block_decode(struct block *block, struct bytes data, field_set wanted, struct err *err);
/* Lowers the summed columns, in-use apart, by those of `base` for the same stacks, stopping at 0. */
void block_subtract(struct block *block, const struct block *base);
