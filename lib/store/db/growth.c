#include "lib/store/db/growth.h"

#include "lib/base/radix_sort.h"
#include "lib/store/db/entries.h"

#include <inttypes.h>

bool block_open_report(struct db *db, int64_t id, field_set fields, struct block *block, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(db, err, "SELECT data FROM block WHERE id = ?", DB_INT(id));
    return db_go_on(db, err) && rows_need(&rows, "the block of profile", id) &&
           (block_open(block, rows_blob(&rows, 0), fields, err) || err_prefix(err, "profile %" PRId64, id));
}

uint64_t block_total(const struct block *block, enum field field) {
    uint64_t total = 0;
    for (size_t row = 0; block->columns & FIELD_BIT(field) && row < block->rows; row++)
        total = add_saturating(total, block->values[field].at[row]);
    return total;
}

static struct rows stack_hash(struct db *db, int64_t report, uint32_t stack, struct err *err) {
    return db_rows(db, err, "SELECT hash FROM stack WHERE id = (SELECT catalog << 32 | ? FROM profile WHERE id = ?)",
                   DB_INT(stack), DB_INT(report));
}

/* Stacks that the block lacks get a number that none has. */
static bool renumber(struct db *db, const struct report *report, const struct block *block, struct block *base,
                     struct err *err) {
    SCOPED(string_set_deinit) struct string_set hashes = {0}; /* numbered like the block's rows */
    SCOPED(free_scoped) struct keyed *order = calloc(base->rows + 1, sizeof *order);
    SCOPED(free_scoped) uint64_t *values = calloc(base->rows + 1, sizeof *values);
    if (!order || !values)
        return err_nomem(err);
    for (uint32_t i = 0, row; i < block->rows + base->rows; i++) {
        uint32_t at = i - (uint32_t)block->rows, stack = i < block->rows ? block->stacks.at[i] : base->stacks.at[at];
        SCOPED(rows_end) struct rows rows = stack_hash(db, i < block->rows ? report->id : report->base, stack, err);
        if (!rows_need(&rows, "stack", stack))
            return false;
        struct bytes hash = rows_blob(&rows, 0);
        if (!string_set_add(&hashes, hash.data, hash.len, &row, err))
            return false;
        if (i >= block->rows)
            order[at] = (struct keyed){row < block->rows ? block->stacks.at[row] : ID_NONE, at};
    }
    if (!radix_sort(order, base->rows, err))
        return false;
    for (size_t at = 0; at < base->rows; at++)
        base->stacks.at[at] = (uint32_t)order[at].key;
    FOR_EACH_FIELD (field, base->rows ? base->columns : 0) {
        memcpy(values, base->values[field].at, base->rows * sizeof *values);
        for (size_t at = 0; at < base->rows; at++)
            base->values[field].at[at] = values[order[at].value];
    }
    return true;
}

bool block_read_base(struct db *db, const struct report *report, const struct block *block, field_set fields,
                     struct block *base, struct err *err) {
    return block_open_report(db, report->base, fields & FIELDS_COUNTER, base, err) && block_read(base, SIZE_MAX, err) &&
           (!(report->flags & REPORT_BASE_ELSEWHERE) || renumber(db, report, block, base, err));
}

struct counter_change block_compare(const struct block *block, const struct block *base, enum field field) {
    struct counter_change change = {0};
    if (!(block->columns & base->columns & FIELD_BIT(field)))
        return change;
    for (size_t row = 0, at = 0; row < block->rows || at < base->rows;) {
        int order = row == block->rows ? 1 : at == base->rows ? -1 : ORDER(block->stacks.at[row], base->stacks.at[at]);
        counter_change_add(&change, order >= 0 ? base->values[field].at[at] : 0,
                           order <= 0 ? block->values[field].at[row] : 0);
        row += order <= 0;
        at += order >= 0;
    }
    return change;
}

static bool find_or_append_row(struct block *block, uint32_t stack, size_t *row, struct err *err) {
    for (*row = 0; *row < block->rows; ++*row)
        if (block->stacks.at[*row] == stack)
            return true;
    if (!vec_reserve(&block->stacks, block->rows + 1))
        return err_nomem(err);
    FOR_EACH_FIELD (field, block->columns & FIELDS_ALL) {
        if (!vec_reserve(&block->values[field], block->rows + 1))
            return err_nomem(err);
        block->values[field].at[*row] = field_identity(field);
    }
    block->stacks.at[block->rows++] = stack;
    return true;
}

/* What a cut base lacks may have been in its remainder, so the growth of such a stack is not known. */
static void subtract_column(struct block *block, const struct block *base, enum field field, unsigned flags) {
    bool cut = flags & (REPORT_CUT | REPORT_BASE_CUT);
    struct counter_change change = cut ? (struct counter_change){0} : block_compare(block, base, field);
    uint64_t *values = block->values[field].at;
    for (size_t row = 0, at = 0; row < block->rows; row++) {
        while (at < base->rows && base->stacks.at[at] < block->stacks.at[row])
            at++;
        uint64_t before =
            at < base->rows && base->stacks.at[at] == block->stacks.at[row] ? base->values[field].at[at] : 0;
        values[row] = !before && flags & REPORT_BASE_CUT ? 0 : counter_growth(&change, before, values[row]);
    }
}

bool block_subtract(struct block *block, const struct block *base, unsigned flags, uint32_t remainder,
                    struct err *err) {
    bool cut = flags & (REPORT_CUT | REPORT_BASE_CUT);
    size_t row = 0;
    if (cut && !find_or_append_row(block, remainder, &row, err))
        return false;
    FOR_EACH_FIELD (field, block->columns & base->columns & FIELDS_COUNTER) {
        uint64_t after = cut ? block_total(block, field) : 0;
        subtract_column(block, base, field, flags);
        if (!cut)
            continue;
        block->values[field].at[row] = 0;
        uint64_t explained = add_saturating(block_total(base, field), block_total(block, field));
        block->values[field].at[row] = after - MIN(after, explained);
    }
    return true;
}

bool block_read_growth(struct db *db, const struct report *report, field_set fields, struct block *block,
                       struct block *scratch, struct err *err) {
    return block_open_report(db, report->id, fields, block, err) && block_read(block, SIZE_MAX, err) &&
           (!report->base || !(fields & FIELDS_COUNTER) ||
            (block_read_base(db, report, block, fields, scratch, err) &&
             block_subtract(block, scratch, report->flags, report->remainder, err)));
}
