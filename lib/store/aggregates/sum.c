#include "lib/store/aggregates/sum.h"

#include "lib/store/db/entries.h"

enum { HALF_BITS = 64 };
enum state { UNTOUCHED, TOUCHED, KEPT };

static void free_arrays(struct sum *sum) {
    free(sum->states);
    sum->states = NULL;
    FOR_EACH_FIELD (field, FIELDS_ALL) {
        free(sum->totals[field]);
        free(sum->extremes[field]);
        sum->totals[field] = NULL;
        sum->extremes[field] = NULL;
    }
    vec_deinit(&sum->stacks);
}

void sum_deinit(struct sum *sum) {
    free_arrays(sum);
    block_deinit(&sum->block);
    block_deinit(&sum->scratch);
}

bool sum_start(struct sum *sum, struct db *db, int64_t catalog, struct err *err) {
    for (size_t i = 0; i < sum->stacks.len; i++) {
        uint32_t stack = sum->stacks.at[i];
        sum->states[stack] = UNTOUCHED;
        FOR_EACH_FIELD (field, sum->fields & FIELDS_SUMMED)
            sum->totals[field][stack] = 0;
        FOR_EACH_FIELD (field, sum->fields & ~FIELDS_SUMMED)
            sum->extremes[field][stack] = 0;
    }
    sum->stacks.len = sum->fields = 0;
    sum->catalog = catalog;
    if (!entries_limit(db, ENTRY_STACK, catalog, &sum->limit, err))
        return false;
    if (sum->states && sum->limit < sum->cap)
        return true;
    free_arrays(sum);
    sum->cap = sum->limit + 1;
    return (sum->states = calloc(sum->cap, sizeof *sum->states)) || err_nomem(err);
}

static void add_totals(uint128_t *sums, const struct block *block, enum field field, int64_t weight) {
    const uint32_t *stacks = block->stacks.at;
    const uint64_t *low = block->values[field].at;
    size_t rows = block->rows;
    if (FIELD_BIT(field) & FIELDS_GAUGE && block->columns & FIELD_BIT(column_high(field)))
        for (size_t row = 0; row < rows; row++)
            sums[stacks[row]] +=
                ((uint128_t)block->values[column_high(field)].at[row] << HALF_BITS) * (uint128_t)weight;
    if (weight == 1) {
        for (size_t row = 0; row < rows; row++)
            sums[stacks[row]] += low[row];
    } else {
        for (size_t row = 0; row < rows; row++)
            sums[stacks[row]] += low[row] * (uint128_t)weight;
    }
}

static void add_extremes(uint64_t *extremes, const struct block *block, enum field field) {
    const uint32_t *stacks = block->stacks.at;
    const uint64_t *values = block->values[field].at;
    uint64_t complement = field_identity(field);
    for (size_t row = 0, rows = block->rows; row < rows; row++)
        extremes[stacks[row]] = MAX(extremes[stacks[row]], values[row] ^ complement);
}

bool sum_add_rows(struct sum *sum, int64_t weight, bool keeps_zeros, struct err *err) {
    const struct block *block = &sum->block;
    field_set fields = block->columns & FIELDS_ALL;
    FOR_EACH_FIELD (field, fields & ~sum->fields) {
        if (FIELD_BIT(field) & FIELDS_SUMMED
                ? !sum->totals[field] && !(sum->totals[field] = calloc(sum->cap, sizeof(uint128_t)))
                : !sum->extremes[field] && !(sum->extremes[field] = calloc(sum->cap, sizeof(uint64_t))))
            return err_nomem(err);
        sum->fields |= FIELD_BIT(field);
    }
    if (!vec_reserve(&sum->stacks, block->rows))
        return err_nomem(err);
    uint8_t state = keeps_zeros || fields & ~FIELDS_SUMMED ? KEPT : TOUCHED;
    for (size_t row = 0; row < block->rows; row++) {
        uint32_t stack = block->stacks.at[row];
        if (stack >= sum->limit)
            return err_damaged(err, "a block refers to a stack that is missing");
        if (sum->states[stack] == UNTOUCHED)
            sum->stacks.at[sum->stacks.len++] = stack;
        sum->states[stack] = MAX(sum->states[stack], state);
    }
    FOR_EACH_FIELD (field, fields & FIELDS_SUMMED)
        add_totals(sum->totals[field], block, field, weight);
    FOR_EACH_FIELD (field, fields & ~FIELDS_SUMMED)
        add_extremes(sum->extremes[field], block, field);
    sum->rows_added += block->rows;
    return true;
}

static int compare_stacks(const void *left, const void *right) {
    return ORDER(*(const uint32_t *)left, *(const uint32_t *)right);
}

void sum_finish(struct sum *sum) {
    enum { DENSE_SHARE = 64 };
    size_t count = 0;
    for (size_t i = 0; i < sum->stacks.len; i++) {
        uint32_t stack = sum->stacks.at[i];
        bool stays = sum->states[stack] == KEPT;
        FOR_EACH_FIELD (field, stays ? 0 : sum->fields & FIELDS_SUMMED)
            stays = sum->totals[field][stack] != 0;
        if (stays)
            sum->stacks.at[count++] = stack;
        else
            sum->states[stack] = UNTOUCHED;
    }
    sum->stacks.len = count;
    if (count < sum->limit / DENSE_SHARE)
        return sort_unless_sorted(sum->stacks.at, count, sizeof *sum->stacks.at, compare_stacks);
    for (uint32_t stack = 0, at = 0; at < count; stack++)
        if (sum->states[stack] != UNTOUCHED)
            sum->stacks.at[at++] = stack;
}

static bool exceeds(const struct sum *sum, enum field field, uint64_t most) {
    for (size_t i = 0; i < sum->stacks.len; i++)
        if (sum->totals[field][sum->stacks.at[i]] > most)
            return true;
    return false;
}

bool sum_is_saturated(const struct sum *sum) {
    FOR_EACH_FIELD (field, sum->fields & FIELDS_COUNTER)
        if (exceeds(sum, field, UINT64_MAX - 1))
            return true;
    return false;
}

static void gather_sum(void *context, size_t first, size_t count, strip_column *out) {
    const struct sum *sum = context;
    const uint32_t *stacks = sum->stacks.at + first;
    FOR_EACH_FIELD (field, sum->fields & ~FIELDS_GAUGE)
        for (size_t i = 0; i < count; i++)
            out[field][i] = sum_value(sum, field, stacks[i]);
    FOR_EACH_FIELD (field, sum->fields & FIELDS_GAUGE) {
        for (size_t i = 0; i < count; i++) {
            out[field][i] = (uint64_t)sum->totals[field][stacks[i]];
            out[column_high(field)][i] = (uint64_t)(sum->totals[field][stacks[i]] >> HALF_BITS);
        }
    }
}

bool sum_encode(const struct sum *sum, struct buf *out, struct err *err) {
    struct block_source source = {sum->stacks.len, sum->stacks.at, sum->fields, gather_sum, (void *)sum};
    FOR_EACH_FIELD (field, sum->fields & FIELDS_GAUGE)
        if (exceeds(sum, field, UINT64_MAX))
            source.columns |= FIELD_BIT(column_high(field));
    return block_encode(&source, out, err);
}
