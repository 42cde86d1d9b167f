#include "lib/store/ingest/dump_block.h"

#include "lib/base/radix_sort.h"
#include "lib/store/db/block.h"

#include <sys/param.h>

/* The rows of a dump in the order of their stacks' numbers. */
struct ordering {
    size_t count;
    uint32_t *numbers, *rows; /* one allocation */
};

static void ordering_deinit(struct ordering *ordering) {
    free(ordering->numbers);
}

static bool ordering_init(struct ordering *ordering, size_t count, struct err *err) {
    *ordering = (struct ordering){.count = count, .numbers = malloc(((2 * count) + 1) * sizeof *ordering->numbers)};
    if (!ordering->numbers)
        return err_nomem(err);
    ordering->rows = ordering->numbers + count;
    return true;
}

static bool ordering_sort(struct ordering *ordering, struct err *err) {
    SCOPED(free_scoped) struct keyed *items = malloc((ordering->count + 1) * sizeof *items);
    if (!items)
        return err_nomem(err);
    for (size_t i = 0; i < ordering->count; i++)
        items[i] = (struct keyed){ordering->numbers[i], (uint32_t)i};
    if (!radix_sort(items, ordering->count, err))
        return false;
    for (size_t i = 0; i < ordering->count; i++) {
        ordering->numbers[i] = (uint32_t)items[i].key;
        ordering->rows[i] = items[i].value;
    }
    return true;
}

struct ordered_profile {
    const struct profile *profile;
    const uint32_t *rows;
};

static void gather_profile(void *context, size_t first, size_t count, strip_column *out) {
    const struct ordered_profile *ordered = context;
    FOR_EACH_FIELD (field, ordered->profile->fields & FIELDS_ALL) {
        const uint64_t *column = ordered->profile->columns[field];
        for (size_t i = 0; i < count; i++)
            out[field][i] = column[ordered->rows[first + i]];
    }
}

static void start_block(struct dump_block *block, size_t rows) {
    buf_deinit(&block->data);
    *block = (struct dump_block){.rows = rows};
}

bool dump_block_of_profile(const struct decoded *decoded, struct catalog *catalog, struct dump_block *out,
                           struct err *err) {
    const struct profile *profile = &decoded->profile;
    SCOPED(ordering_deinit) struct ordering ordering = {0};
    start_block(out, profile->rows);
    if (!ordering_init(&ordering, profile->rows, err) ||
        !catalog_number(catalog, &profile->stacks, ordering.numbers, err))
        return false;
    out->remainder = decoded->cut ? ordering.numbers[decoded->remainder] : 0;
    if (!ordering_sort(&ordering, err))
        return false;
    FOR_EACH_FIELD (field, profile->fields & FIELDS_SUMMED)
        out->totals[field] = profile_total(profile, field);
    struct ordered_profile ordered = {profile, ordering.rows};
    struct block_source source = {out->rows, ordering.numbers, profile->fields & FIELDS_ALL, gather_profile, &ordered};
    return block_encode(&source, &out->data, err);
}

static bool number_raw(struct raw_dump *raw, struct catalog *catalog, struct ordering *ordering, struct err *err) {
    enum { BATCH = 256 };
    struct hash128 hashes[BATCH];
    uint32_t *numbers = ordering->numbers, *ids = ordering->rows; /* in the table, for the rows without a number */
    for (size_t first = 0, count; (count = MIN(BATCH, ordering->count - first)); first += count) {
        if (!raw_dump_hash_stacks(raw, first, count, hashes, err))
            return false;
        size_t unknown = catalog_find(catalog, hashes, count, numbers + first);
        for (size_t row = first; unknown && row < first + count; row++)
            if (numbers[row] == ID_NONE && !raw_dump_add_stack(raw, row, hashes[row - first], &ids[row], err))
                return false;
    }
    SCOPED(free_scoped) uint32_t *fresh = calloc(stack_table_count(raw->table) + 1, sizeof *fresh);
    if (!fresh)
        return err_nomem(err);
    if (!catalog_number(catalog, raw->table, fresh, err))
        return false;
    for (size_t row = 0; row < ordering->count; row++)
        if (numbers[row] == ID_NONE)
            numbers[row] = fresh[ids[row]];
    return true;
}

/* The MIBs in the order of their stacks. Those of one stack stand together, and make one row of the block. */
struct ordered_mibs {
    const uint8_t **mibs;
    const uint32_t *numbers;
    size_t count, next;
    struct dump_block *block;
};

static void gather_mibs(void *context, size_t first, size_t count, strip_column *out) {
    enum { AHEAD = 12, LINE_BYTES = 64 };
    struct ordered_mibs *ordered = context;
    const uint8_t **mibs = ordered->mibs;
    const uint32_t *numbers = ordered->numbers;
    size_t at = ordered->next, end = ordered->count;
    (void)first;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *mib = mibs[at], *soon = mibs[MIN(at + AHEAD, end - 1)];
        __builtin_prefetch(soon);
        __builtin_prefetch(soon + LINE_BYTES);
        __builtin_prefetch(soon + MIB_BYTES_V3 - 1);
#pragma GCC unroll 16
        for (size_t k = 0; k < COUNT_OF(mib_fields); k++)
            out[mib_fields[k].field][i] = mib_value(mib, mib_fields[k]);
        for (at++; at < end && numbers[at] == numbers[at - 1]; at++) {
            for (const struct mib_field *f = mib_fields; f < mib_fields + COUNT_OF(mib_fields); f++)
                out[f->field][i] = field_combine(f->field, out[f->field][i], mib_value(mibs[at], *f));
        }
    }
    ordered->next = at;
    FOR_EACH_FIELD (field, FIELDS_MEMPROF & FIELDS_SUMMED) {
        unsigned __int128 total = ordered->block->totals[field];
        for (size_t i = 0; i < count; i++)
            total += out[field][i];
        ordered->block->totals[field] = (uint64_t)MIN(total, UINT64_MAX);
    }
    for (size_t i = 0; i < count; i++)
        ordered->block->life_ms = MAX(ordered->block->life_ms, out[FIELD_MAX_LIFETIME_MS][i]);
}

bool dump_block_of_raw(struct raw_dump *raw, struct catalog *catalog, struct dump_block *out, struct err *err) {
    SCOPED(ordering_deinit) struct ordering ordering = {0};
    size_t count = raw->mibs.len;
    start_block(out, 0);
    SCOPED(free_scoped) const uint8_t **mibs = (const uint8_t **)malloc((count + 1) * sizeof *mibs);
    if (!mibs)
        return err_nomem(err);
    if (!ordering_init(&ordering, count, err) || !number_raw(raw, catalog, &ordering, err) ||
        !ordering_sort(&ordering, err))
        return false;
    uint32_t *distinct = ordering.rows; /* takes the place of the rows as they are used up */
    size_t rows = 0;
    for (size_t i = 0; i < count; i++) {
        mibs[i] = raw->mibs.at[ordering.rows[i]];
        distinct[rows] = ordering.numbers[i];
        rows += i + 1 == count || ordering.numbers[i + 1] != ordering.numbers[i];
    }
    struct ordered_mibs ordered = {.mibs = mibs, .numbers = ordering.numbers, .count = count, .block = out};
    if (!block_encode(&(struct block_source){rows, distinct, FIELDS_MEMPROF, gather_mibs, &ordered}, &out->data, err))
        return false;
    out->rows = rows;
    return true;
}
