#include "lib/select/partial.h"

void partial_deinit(struct partial *partial) {
    profile_deinit(&partial->profile);
    FOR_EACH_FIELD (field, FIELDS_GAUGE)
        vec_deinit(&partial->weighted[field]);
    vec_deinit(&partial->standing);
}

bool partial_extend(struct partial *partial, field_set fields, struct err *err) {
    if (!profile_extend(&partial->profile, fields, err))
        return false;
    FOR_EACH_FIELD (field, partial->profile.fields & FIELDS_GAUGE) {
        typeof(partial->weighted[0]) *column = &partial->weighted[field];
        if (!vec_reserve(column, partial->profile.rows - column->len))
            return err_nomem(err);
        while (column->len < partial->profile.rows)
            column->at[column->len++] = 0;
    }
    return true;
}

bool partial_add(struct partial *partial, const struct partial *other, struct err *err) {
    const struct profile *from = &other->profile;
    SCOPED(free_scoped) uint32_t *ids = calloc(from->rows + 1, sizeof *ids);
    if (!ids)
        return err_nomem(err);
    if (!stack_table_add_all(&partial->profile.stacks, &from->stacks, ids, err) ||
        !partial_extend(partial, from->fields, err))
        return false;
    FOR_EACH_FIELD (field, from->fields) {
        uint64_t *column = partial->profile.columns[field];
        for (size_t row = 0; row < from->rows; row++) {
            if (FIELD_BIT(field) & FIELDS_GAUGE)
                partial->weighted[field].at[ids[row]] += other->weighted[field].at[row];
            else
                column[ids[row]] = field_combine(field, column[ids[row]], from->columns[field][row]);
        }
    }
    for (size_t i = 0; i < other->standing.len; i++)
        if (!periods_add(&partial->standing, other->standing.at[i], err))
            return false;
    bool was_empty = !partial->coverage.fields;
    coverage_add(&partial->coverage, &other->coverage);
    partial->coverage.moment_ms =
        was_empty ? other->coverage.moment_ms : MAX(partial->coverage.moment_ms, other->coverage.moment_ms);
    partial->stood_ms += other->stood_ms;
    return true;
}

void partial_finish(struct partial *partial, struct profile *out) {
    int64_t duration_ms = periods_join(&partial->standing);
    FOR_EACH_FIELD (field, partial->profile.fields & FIELDS_GAUGE)
        for (size_t row = 0; row < partial->profile.rows; row++)
            partial->profile.columns[field][row] = weighted_average(partial->weighted[field].at[row], duration_ms);
    partial->coverage.standing = duration_ms ? partial->stood_ms / (double)duration_ms : 0;
    profile_deinit(out);
    *out = partial->profile;
    partial->profile = (struct profile){0};
}
