#include "lib/store/sum.h"

#include "lib/store/entries.h"

enum {
    HALF_BITS = 64,
    QUERY_BYTES_PER_STACK = 700, /* as measured for a MemProf export of real C++ stacks, which needs the most */
};

bool sum_init(struct sum *sum, struct db *db, int64_t catalog, struct err *err) {
    return entries_limit(db, ENTRY_STACK, catalog, &sum->limit, err) &&
           ((sum->present = calloc(sum->limit + 1, sizeof *sum->present)) || err_nomem(err));
}

void sum_deinit(struct sum *sum) {
    free(sum->present);
    FOR_EACH_FIELD (field, FIELDS_STORED) {
        free(sum->values[field]);
        free(sum->weighted[field]);
    }
    block_deinit(&sum->block);
    block_deinit(&sum->scratch);
}

static void add_weighted(uint128_t *sums, const struct block *block, enum field field, int64_t weight) {
    const uint32_t *stacks = block->stacks.at;
    const uint64_t *low = block->values[field].at;
    const uint64_t *high = block->columns & FIELD_BIT(column_high(field)) ? block->values[column_high(field)].at : NULL;
    for (size_t row = 0; row < block->rows; row++)
        sums[stacks[row]] += ((uint128_t)(high ? high[row] : 0) << HALF_BITS | low[row]) * (uint128_t)weight;
}

static void add_values(uint64_t *sums, const struct block *block, enum field field) {
    const uint32_t *stacks = block->stacks.at;
    const uint64_t *values = block->values[field].at;
    uint64_t complement = field_identity(field);
    size_t rows = block->rows;
    if (FIELD_BIT(field) & FIELDS_TOTALED) {
        for (size_t row = 0; row < rows; row++)
            sums[stacks[row]] = add_saturating(sums[stacks[row]], values[row]);
    } else {
        for (size_t row = 0; row < rows; row++)
            sums[stacks[row]] = MAX(sums[stacks[row]], values[row] ^ complement);
    }
}

static bool add_rows(struct sum *sum, int64_t weight, struct err *err) {
    const struct block *block = &sum->block;
    if (block->rows && block->stacks.at[block->rows - 1] >= sum->limit)
        return err_damaged(err, "a block refers to a stack that is missing");
    FOR_EACH_FIELD (field, block->columns & FIELDS_STORED & ~sum->fields) {
        if (FIELD_BIT(field) & FIELDS_INUSE ? !(sum->weighted[field] = calloc(sum->limit + 1, sizeof(uint128_t)))
                                            : !(sum->values[field] = calloc(sum->limit + 1, sizeof(uint64_t))))
            return err_nomem(err);
        sum->fields |= FIELD_BIT(field);
    }
    for (size_t row = 0; row < block->rows; row++)
        sum->present[block->stacks.at[row]] = true;
    FOR_EACH_FIELD (field, block->columns & FIELDS_INUSE)
        add_weighted(sum->weighted[field], block, field, weight);
    FOR_EACH_FIELD (field, block->columns & FIELDS_STORED & ~FIELDS_INUSE)
        add_values(sum->values[field], block, field);
    sum->rows_added += block->rows;
    return true;
}

bool sum_add_block(struct sum *sum, const struct block *base, int64_t weight, struct err *err) {
    enum { ROWS_AT_ONCE = 8 * CHUNK_ROWS }; /* which stay in the processor's cache */
    do {
        if (!block_read(&sum->block, ROWS_AT_ONCE, err))
            return false;
        if (base)
            block_subtract(&sum->block, base);
        if (!add_rows(sum, weight, err))
            return false;
    } while (sum->block.rows_left);
    return true;
}

/* The numbers of the stacks that are present, followed by room for as many more. NULL when memory is short. */
static uint32_t *list_present(const struct sum *sum, size_t *count) {
    *count = 0;
    for (size_t number = 0; number < sum->limit; number++)
        *count += sum->present[number];
    uint32_t *numbers = calloc((2 * *count) + 1, sizeof *numbers);
    for (size_t number = 0, at = 0; numbers && number < sum->limit; number++)
        if (sum->present[number])
            numbers[at++] = (uint32_t)number;
    return numbers;
}

struct listed_sum {
    const struct sum *sum;
    const uint32_t *numbers;
};

static void gather_sum(void *context, size_t first, size_t count, chunk_column *out) {
    const struct listed_sum *listed = context;
    const struct sum *sum = listed->sum;
    const uint32_t *numbers = listed->numbers + first;
    FOR_EACH_FIELD (field, sum->fields & ~FIELDS_INUSE)
        for (size_t i = 0; i < count; i++)
            out[field][i] = sum->values[field][numbers[i]] ^ field_identity(field);
    FOR_EACH_FIELD (field, sum->fields & FIELDS_INUSE) {
        for (size_t i = 0; i < count; i++) {
            out[field][i] = (uint64_t)sum->weighted[field][numbers[i]];
            out[column_high(field)][i] = (uint64_t)(sum->weighted[field][numbers[i]] >> HALF_BITS);
        }
    }
}

bool sum_encode(const struct sum *sum, struct buf *out, struct err *err) {
    size_t rows;
    SCOPED(free_scoped) uint32_t *numbers = list_present(sum, &rows);
    if (!numbers)
        return err_nomem(err);
    struct block_source source = {rows, numbers, sum->fields, gather_sum, &(struct listed_sum){sum, numbers}};
    FOR_EACH_FIELD (field, sum->fields & FIELDS_INUSE)
        for (size_t row = 0; row < rows; row++)
            if (sum->weighted[field][numbers[row]] >> HALF_BITS)
                source.columns |= FIELD_BIT(column_high(field));
    return block_encode(&source, out, err);
}

bool sum_emit(const struct sum *sum, struct db *db, int64_t catalog, struct reservation *reservation,
              struct profile *profile, struct weighted_columns *weighted, struct err *err) {
    size_t count;
    SCOPED(free_scoped) uint32_t *numbers = list_present(sum, &count);
    if (!numbers)
        return err_nomem(err);
    uint32_t *ids = numbers + count;
    if (!reservation_grow(reservation, (profile->rows + count) * QUERY_BYTES_PER_STACK, err) ||
        !entries_load(db, catalog, numbers, count, &profile->stacks, ids, err) || !profile_extend(profile, 0, err))
        return false;
    FOR_EACH_FIELD (field, sum->fields & profile->fields & ~FIELDS_INUSE) {
        uint64_t *column = profile->columns[field];
        for (size_t i = 0; i < count; i++)
            column[ids[i]] =
                field_combine(field, column[ids[i]], sum->values[field][numbers[i]] ^ field_identity(field));
    }
    FOR_EACH_FIELD (field, sum->fields & profile->fields & FIELDS_INUSE) {
        typeof(weighted->of[0]) *column = &weighted->of[field];
        if (!vec_reserve(column, profile->rows - column->len))
            return err_nomem(err);
        while (column->len < profile->rows)
            column->at[column->len++] = 0;
        for (size_t i = 0; i < count; i++)
            column->at[ids[i]] += sum->weighted[field][numbers[i]];
    }
    return true;
}
