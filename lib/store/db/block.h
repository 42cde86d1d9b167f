/* The numbers of one report or stored partial: rows in the order of their stack numbers, stored column by column.
 *
 * The bytes are varints for the number of rows and the set of columns; then streams, each a varint length and, unless
 * that is 0, a zstd frame of varints, or in a small block the varints themselves; then XXH3-64 of all that. The first
 * stream has, for each row, the gap between stack numbers times two, plus one if the row is uniform. Each column has a
 * stream of zigzag differences from what earlier columns predict. A total that goes with a count has its mean there,
 * and a second stream of remainders. Differences wrap, so any values survive.
 *
 * Most MemProf rows are uniform: their objects are all alike, so the count and one object's size, accesses and
 * lifetime give all sixteen fields. Those four have a third stream each, and such a row is absent from the other
 * streams of the sixteen. */
#pragma once

#include "lib/base/buf.h"
#include "lib/profile/profile.h"

#include <zstd.h>

/* The columns are the fields, and then the upper halves of gauges that were multiplied by time. */
enum { COLUMN_COUNT = FIELD_COUNT + __builtin_popcount(FIELDS_GAUGE) };
typedef uint32_t column_set;

static inline unsigned column_high(enum field gauge) {
    return FIELD_COUNT + (unsigned)__builtin_popcount(FIELDS_GAUGE & (FIELD_BIT(gauge) - 1));
}

/* A strip's columns fit the first-level cache together. With a power of two they would compete for its sets. */
enum { STRIP_ROWS = 120, STREAMS_PER_COLUMN = 3, STREAM_COUNT = 1 + (STREAMS_PER_COLUMN * COLUMN_COUNT) };
typedef uint64_t strip_column[STRIP_ROWS];

/* What to encode. It borrows everything. */
struct block_source {
    size_t rows;
    const uint32_t *stacks; /* ascending */
    column_set columns;
    /* Sets out[column][i] to the value of row first + i. It is asked for each row once, in order. */
    void (*gather)(void *context, size_t first, size_t count, strip_column *out);
    void *context;
};

/* Appends to *out. */
bool block_encode(const struct block_source *source, struct buf *out, struct err *err);

/* Decoded rows of a block. A zeroed one is ready, and opening it again reuses its memory. */
struct block {
    size_t rows, rows_left;
    column_set columns; /* those that were asked for and exist */
    VEC(uint32_t) stacks;
    VEC(uint64_t) values[COLUMN_COUNT];

    column_set stored, needed;
    uint64_t next_stack;
    struct buf streams[STREAM_COUNT];
    struct cursor cursors[STREAM_COUNT];
    ZSTD_DCtx *zstd;
};

void block_deinit(struct block *block);
/* Prepares to decode the stack numbers and those of `wanted` that it has. Gauges bring their upper halves.
 * `data` is not needed afterwards. */
bool block_open(struct block *block, struct bytes data, field_set wanted, struct err *err);
/* Replaces the rows with the next ones, `most` at most. */
bool block_read(struct block *block, size_t most, struct err *err);
/* Opens it and reads all rows. */
bool block_decode(struct block *block, struct bytes data, field_set wanted, struct err *err);
