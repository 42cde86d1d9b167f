#include "lib/store/block_model.h"

unsigned column_count_of(unsigned column, column_set stored) {
    if (column >= SUMMED_FIELD_COUNT || column == FIELD_ALLOC_OBJECTS || column == FIELD_INUSE_OBJECTS)
        return COLUMN_COUNT;
    unsigned count = column == FIELD_INUSE_BYTES ? FIELD_INUSE_OBJECTS : FIELD_ALLOC_OBJECTS;
    return stored & FIELD_BIT(count) ? count : COLUMN_COUNT;
}

static bool is_predicted(unsigned column, column_set stored) {
    return column >= FIELD_DENSITY && column < STORED_FIELD_COUNT && memprof_columns(stored);
}

column_set columns_with_sources(column_set wanted, column_set stored) {
    column_set needed = wanted;
    FOR_EACH_COLUMN (column, wanted) {
        if (column_count_of(column, stored) != COLUMN_COUNT)
            needed |= FIELD_BIT(column_count_of(column, stored));
        if (is_predicted(column, stored))
            needed |= FIELDS_MEMPROF & (FIELD_BIT(column) - 1);
    }
    return needed;
}

bool stream_belongs(unsigned stream, column_set columns, column_set stored) {
    if (stream == 0)
        return true;
    unsigned column = (stream - 1) / STREAMS_PER_COLUMN;
    if (stream == stream_of(column, STREAM_UNIFORM))
        columns &= memprof_columns(stored) & FIELDS_UNIFORM;
    return (columns & FIELD_BIT(column)) &&
           (stream != stream_of(column, STREAM_REMAINDERS) || column_count_of(column, stored) != COLUMN_COUNT);
}

static void guess_ratio(struct chunk *chunk, const uint64_t *above, uint64_t scale, const uint64_t *below) {
    for (size_t i = 0, rows = chunk->rows; i < rows; i++)
        chunk->guess[i] = divide(above[i] * scale, below[i]);
}

/* Of two objects, the larger is what the smaller leaves of the total. */
static void guess_maximum(struct chunk *chunk, enum field total, enum field minimum) {
    const uint64_t *counts = chunk->values[FIELD_ALLOC_OBJECTS];
    for (size_t i = 0, rows = chunk->rows; i < rows; i++)
        chunk->guess[i] = counts[i] == 2 ? chunk->values[total][i] - chunk->values[minimum][i] : chunk->means[total][i];
}

void chunk_guess(struct chunk *chunk, unsigned column) {
    uint64_t *const *values = chunk->values;
    switch (is_predicted(column, chunk->stored) ? column : COLUMN_COUNT) {
    case FIELD_DENSITY:
        return guess_ratio(chunk, chunk->means[FIELD_ACCESSES], DENSITY_SCALE, chunk->means[FIELD_ALLOC_BYTES]);
    case FIELD_LIFETIME_DENSITY:
        return guess_ratio(chunk, chunk->means[FIELD_DENSITY], MS_PER_SECOND, chunk->means[FIELD_LIFETIME_MS]);
    case FIELD_MIN_ACCESSES:
    case FIELD_MIN_SIZE:
    case FIELD_MIN_LIFETIME_MS:
        memcpy(chunk->guess, chunk->means[total_of(column)], chunk->rows * sizeof *chunk->guess);
        return;
    case FIELD_MIN_DENSITY:
        return guess_ratio(chunk, values[FIELD_MIN_ACCESSES], DENSITY_SCALE, values[FIELD_MIN_SIZE]);
    case FIELD_MIN_LIFETIME_DENSITY:
        return guess_ratio(chunk, values[FIELD_MIN_DENSITY], MS_PER_SECOND, values[FIELD_MIN_LIFETIME_MS]);
    case FIELD_MAX_ACCESSES:
    case FIELD_MAX_SIZE:
    case FIELD_MAX_LIFETIME_MS:
        return guess_maximum(chunk, total_of(column), column - FIELD_MAX_ACCESSES + FIELD_MIN_ACCESSES);
    case FIELD_MAX_DENSITY:
        return guess_ratio(chunk, values[FIELD_MAX_ACCESSES], DENSITY_SCALE, values[FIELD_MAX_SIZE]);
    case FIELD_MAX_LIFETIME_DENSITY:
        return guess_ratio(chunk, values[FIELD_MAX_DENSITY], MS_PER_SECOND, values[FIELD_MIN_LIFETIME_MS]);
    default:
        memset(chunk->guess, 0, chunk->rows * sizeof *chunk->guess);
    }
}

void parting_init(struct parting *parting, const uint64_t *gaps, size_t rows) {
    size_t uniform = 0;
    for (size_t row = 0; row < rows; row++) {
        parting->uniform[uniform] = parting->mixed[row - uniform] = (uint8_t)row;
        uniform += gaps[row] & 1;
    }
    parting->uniform_count = uniform;
    parting->mixed_count = rows - uniform;
}
