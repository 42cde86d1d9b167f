/* What the writer and the reader of blocks agree on: the streams, and what each column is expected to hold. */
#pragma once

#include "lib/store/db/block.h"

enum { CHECKSUM_BYTES = 8, DENSITY_SCALE = 100, MS_PER_SECOND = 1000 }; /* the scales are the runtime's */
enum { VARINT_MORE = 0x80, VARINT_BITS = 7 };

/* Only the columns before this one can be stored as a mean and a remainder. */
enum { MEAN_COLUMN_COUNT = FIELD_LIFETIME_DENSITY + 1 };

/* The stored set of columns has the upper halves of the in-use fields right after MemProf's fields, and a last bit that
 * says that the streams are not compressed. */
enum { STORED_HIGH_AT = FIELD_MAX_LIFETIME_DENSITY + 1, STORED_PLAIN = 1 << 30 };
_Static_assert(FIELD_COUNT == 25, "a new field needs a stored bit of its own");

/* Rotates the bits from STORED_HIGH_AT up to the end of those upper halves. */
static inline column_set columns_rotate(column_set columns, unsigned by) {
    enum { WIDTH = FIELD_COUNT + 2 - STORED_HIGH_AT, MASK = (1 << WIDTH) - 1 };
    column_set part = (columns >> STORED_HIGH_AT) & MASK;
    return (columns & ~((column_set)MASK << STORED_HIGH_AT)) |
           (((part << by | part >> (WIDTH - by)) & MASK) << STORED_HIGH_AT);
}

#define COLUMNS_TO_STORED(columns) columns_rotate(columns, 2)
#define COLUMNS_FROM_STORED(stored) columns_rotate(stored, FIELD_COUNT - STORED_HIGH_AT)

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
    return FIELD_BIT(field) & FIELDS_SUMMED ? field : totals[(field - FIELD_MIN_ACCESSES) % COUNT_OF(totals)];
}

/* Takes 0 for 1, as the runtime does. The narrow division is several times faster. */
static inline uint64_t divide(uint64_t a, uint64_t b) {
    b += !b;
    return __builtin_expect((a | b) >> 32 != 0, false) ? a / b : (uint32_t)a / (uint32_t)b;
}

/* With room for the reader to write a whole word's codes past the end. */
typedef uint64_t strip_codes[STRIP_ROWS + sizeof(uint64_t)];

/* Some rows of a block, as far as they are known. */
struct strip {
    size_t rows;
    column_set stored;
    uint64_t *values[COLUMN_COUNT];
    strip_column means[MEAN_COLUMN_COUNT];
    strip_column guess, remainders;
    strip_codes codes;
};

/* The rows of a strip, parted. */
struct parting {
    size_t uniform_count, mixed_count;
    uint8_t uniform[STRIP_ROWS], mixed[STRIP_ROWS];
};

/* `gaps` are codes of the first stream. */
void parting_init(struct parting *parting, const uint64_t *gaps, size_t rows);
/* The count that goes with a total, or COLUMN_COUNT. */
unsigned column_count_of(unsigned column, column_set stored);
/* The columns that must be decoded to get those that are wanted. */
column_set columns_with_sources(column_set wanted, column_set stored);
/* Lists the streams of a block that has `stored`, in their order, and gives their number. */
size_t streams_list(column_set stored, uint8_t out[static STREAM_COUNT]);
/* Whether one of those streams is needed for `columns`. */
static inline bool stream_belongs(unsigned stream, column_set columns) {
    return stream == 0 || columns & FIELD_BIT((stream - 1) / STREAMS_PER_COLUMN);
}
/* Fills strip->guess from the columns before that one. */
void strip_guess(struct strip *strip, unsigned column);
