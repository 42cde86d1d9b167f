#include "lib/store/db/block_model.h"

unsigned column_count_of(unsigned column, column_set stored) {
    if (column >= MEAN_COLUMN_COUNT || column == FIELD_ALLOC_OBJECTS || column == FIELD_INUSE_OBJECTS)
        return COLUMN_COUNT;
    unsigned count = column == FIELD_INUSE_BYTES ? FIELD_INUSE_OBJECTS : FIELD_ALLOC_OBJECTS;
    return stored & FIELD_BIT(count) ? count : COLUMN_COUNT;
}

static bool is_predicted(unsigned column, column_set stored) {
    return FIELD_BIT(column) & memprof_columns(stored) & ~FIELDS_UNIFORM;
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

size_t streams_list(column_set stored, uint8_t out[static STREAM_COUNT]) {
    size_t count = 0;
    out[count++] = 0;
    FOR_EACH_COLUMN (column, stored) {
        out[count++] = (uint8_t)stream_of(column, STREAM_DIFFERENCES);
        if (column_count_of(column, stored) != COLUMN_COUNT)
            out[count++] = (uint8_t)stream_of(column, STREAM_REMAINDERS);
        if (FIELD_BIT(column) & memprof_columns(stored) & FIELDS_UNIFORM)
            out[count++] = (uint8_t)stream_of(column, STREAM_UNIFORM);
    }
    return count;
}

static void guess_ratio(struct strip *strip, const uint64_t *above, uint64_t scale, const uint64_t *below) {
    for (size_t i = 0, rows = strip->rows; i < rows; i++)
        strip->guess[i] = divide(above[i] * scale, below[i]);
}

/* Of two objects, the larger is what the smaller leaves of the total. */
static void guess_maximum(struct strip *strip, enum field total, enum field minimum) {
    const uint64_t *counts = strip->values[FIELD_ALLOC_OBJECTS];
    for (size_t i = 0, rows = strip->rows; i < rows; i++)
        strip->guess[i] = counts[i] == 2 ? strip->values[total][i] - strip->values[minimum][i] : strip->means[total][i];
}

void strip_guess(struct strip *strip, unsigned column) {
    uint64_t *const *values = strip->values;
    switch (is_predicted(column, strip->stored) ? column : COLUMN_COUNT) {
    case FIELD_DENSITY:
        return guess_ratio(strip, strip->means[FIELD_ACCESSES], DENSITY_SCALE, strip->means[FIELD_ALLOC_BYTES]);
    case FIELD_LIFETIME_DENSITY:
        return guess_ratio(strip, strip->means[FIELD_DENSITY], MS_PER_SECOND, strip->means[FIELD_LIFETIME_MS]);
    case FIELD_MIN_ACCESSES:
    case FIELD_MIN_SIZE:
    case FIELD_MIN_LIFETIME_MS:
        memcpy(strip->guess, strip->means[total_of(column)], strip->rows * sizeof *strip->guess);
        return;
    case FIELD_MIN_DENSITY:
        return guess_ratio(strip, values[FIELD_MIN_ACCESSES], DENSITY_SCALE, values[FIELD_MIN_SIZE]);
    case FIELD_MIN_LIFETIME_DENSITY:
        return guess_ratio(strip, values[FIELD_MIN_DENSITY], MS_PER_SECOND, values[FIELD_MIN_LIFETIME_MS]);
    case FIELD_MAX_ACCESSES:
    case FIELD_MAX_SIZE:
    case FIELD_MAX_LIFETIME_MS:
        return guess_maximum(strip, total_of(column), column - FIELD_MAX_ACCESSES + FIELD_MIN_ACCESSES);
    case FIELD_MAX_DENSITY:
        return guess_ratio(strip, values[FIELD_MAX_ACCESSES], DENSITY_SCALE, values[FIELD_MAX_SIZE]);
    case FIELD_MAX_LIFETIME_DENSITY:
        return guess_ratio(strip, values[FIELD_MAX_DENSITY], MS_PER_SECOND, values[FIELD_MIN_LIFETIME_MS]);
    default:
        memset(strip->guess, 0, strip->rows * sizeof *strip->guess);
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
