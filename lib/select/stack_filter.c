#include "lib/select/stack_filter.h"

#include "lib/store/db/entries.h"
#include "lib/store/db/growth.h"

void stack_filter_deinit(struct stack_filter *filter) {
    for (size_t i = 0; i < filter->numbers.len; i++)
        key_set_deinit(&filter->numbers.at[i]);
    vec_deinit(&filter->numbers);
    key_set_deinit(&filter->catalogs);
    block_deinit(&filter->block);
    block_deinit(&filter->scratch);
}

static bool add_catalog(struct stack_filter *filter, struct db *db, int64_t catalog, struct err *err) {
    if (!vec_push(&filter->numbers, (struct key_set){0}))
        return err_nomem(err);
    struct key_set *numbers = &filter->numbers.at[filter->numbers.len - 1];
    SCOPED(rows_end) struct rows rows = entries_rows(db, ENTRY_STACK, catalog, err);
    for (struct hash128 hash; rows_next(&rows);)
        if (!entry_hash_decode(ENTRY_STACK, rows_blob(&rows, 1), &hash, err) ||
            (string_set_find(filter->hashes, &hash, sizeof hash) != ID_NONE &&
             !key_set_add(numbers, (uint32_t)rows_int(&rows, 0), &(uint32_t){0}, err)))
            return false;
    return rows_ok(&rows);
}

bool stack_filter_apply(struct stack_filter *filter, struct db *db, int64_t catalog, field_set fields,
                        struct report *report, struct err *err) {
    const struct block *block = &filter->block;
    uint32_t id;
    if (!key_set_add(&filter->catalogs, (uint64_t)catalog, &id, err) ||
        (id == filter->numbers.len && !add_catalog(filter, db, catalog, err)) ||
        !block_read_growth(db, report, fields & FIELDS_ALL, &filter->block, &filter->scratch, err))
        return false;
    memset(report->counted, 0, FIELD_COUNT * sizeof *report->counted);
    for (size_t row = 0; row < block->rows; row++)
        if (key_set_find(&filter->numbers.at[id], block->stacks.at[row]) != ID_NONE)
            FOR_EACH_FIELD (field, block->columns & FIELDS_ALL)
                report->counted[field] = add_saturating(report->counted[field], block->values[field].at[row]);
    return true;
}
