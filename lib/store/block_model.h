/* What the writer and the reader of blocks agree on: the streams, and what each column is expected to hold. */
#pragma once

#include "lib/store/block.h"

enum { CHECKSUM_BYTES = 8, DENSITY_SCALE = 100, MS_PER_SECOND = 1000 }; /* the scales are the runtime's */
enum { VARINT_MORE = 0x80, VARINT_BITS = 7 };

/* What is stored of a uniform row. */
#define FIELDS_UNIFORM (FIELDS_ALLOC | FIELD_BIT(FIELD_ACCESSES) | FIELD_BIT(FIELD_LIFETIME_MS))

/* The lowest column of the set from `from` on, or COLUMN_COUNT. */
static inline unsigned column_from(column_set columns, unsigned from) {
    return from + (unsigned)__builtin_ctz((columns | FIELD_BIT(COLUMN_COUNT)) >> from);
}

#define FOR_EACH_COLUMN(name, set)                                                                                     \
    for (uint32_t name = column_from(set, 0); (name) < COLUMN_COUNT; (name) = column_from(set, (name) + 1))

enum stream_kind { STREAM_DIFFERENCES, STREAM_REMAINDERS, STREAM_UNIFORM };

static inline unsigned stream_of(unsigned column, enum stream_kind kind) {
    return 1 + (STREAMS_PER_COLUMN * column) + kind;
}

/* The columns that uniform rows leave out: all of MemProf's, or none. */
static inline column_set memprof_columns(column_set stored) {
    return (stored & FIELDS_MEMPROF) == FIELDS_MEMPROF ? FIELDS_MEMPROF : 0;
}

/* The total that goes with one of MemProf's minimums or maximums; any other field itself. */
static inline enum field total_of(enum field field) {
    static const enum field totals[] = {FIELD_ACCESSES, FIELD_ALLOC_BYTES, FIELD_LIFETIME_MS, FIELD_DENSITY,
                                        FIELD_LIFETIME_DENSITY};
    return field < FIELD_MIN_ACCESSES ? field : totals[(field - FIELD_MIN_ACCESSES) % COUNT_OF(totals)];
}

/* Takes 0 for 1, as the runtime does. The narrow division is several times faster. */
static inline uint64_t divide(uint64_t a, uint64_t b) {
    b += !b;
    return __builtin_expect((a | b) >> 32 != 0, false) ? a / b : (uint32_t)a / (uint32_t)b;
}

/* With room for the reader to write a whole word's codes past the end. */
typedef uint64_t chunk_codes[CHUNK_ROWS + sizeof(uint64_t)];

/* Some rows of a block, as far as they are known. */
struct chunk {
    size_t rows;
    column_set stored;
    uint64_t *values[COLUMN_COUNT];
    chunk_column means[SUMMED_FIELD_COUNT];
    chunk_column guess, remainders;
    chunk_codes codes;
};

/* The rows of a chunk, parted. */
struct parting {
    size_t uniform_count, mixed_count;
    uint8_t uniform[CHUNK_ROWS], mixed[CHUNK_ROWS];
};

/* `gaps` are codes of the first stream. */
void parting_init(struct parting *parting, const uint64_t *gaps, size_t rows);
/* The count that goes with a total, or COLUMN_COUNT. */
unsigned column_count_of(unsigned column, column_set stored);
/* The columns that must be decoded to get those that are wanted. */
column_set columns_with_sources(column_set wanted, column_set stored);
/* Whether the stream is one of those of `columns`, in a block that has `stored`. */
bool stream_belongs(unsigned stream, column_set columns, column_set stored);
/* Fills chunk->guess from the columns before that one. */
void chunk_guess(struct chunk *chunk, unsigned column);
