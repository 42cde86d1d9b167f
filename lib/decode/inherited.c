#include "lib/decode/inherited.h"

static uint64_t less(uint64_t value, uint64_t part) {
    return value > part ? value - part : 0;
}

/* Inherited objects go on ageing and being used, so their part in MemProf's other sums is not known. The child's own
 * objects keep the stack's averages. */
static void subtract_row(struct profile *profile, size_t row, uint64_t objects, uint64_t bytes) {
    uint64_t *const *columns = profile->columns;
    uint64_t all = columns[FIELD_ALLOC_OBJECTS][row], own = less(all, objects);
    if (own == all)
        return;
    columns[FIELD_ALLOC_OBJECTS][row] = own;
    columns[FIELD_ALLOC_BYTES][row] = own ? less(columns[FIELD_ALLOC_BYTES][row], bytes) : 0;
    FOR_EACH_FIELD (field, profile->fields & FIELDS_MEMPROF & ~FIELDS_ALLOC) {
        if (!own)
            columns[field][row] = field_identity(field);
        else if (FIELD_BIT(field) & FIELDS_SUMMED)
            columns[field][row] = (uint64_t)((__uint128_t)columns[field][row] * own / all);
    }
}

bool inherited_subtract(struct profile *profile, const struct profile *inherited, struct err *err) {
    if (!(profile->fields & inherited->fields & FIELDS_ALLOC))
        return true;
    SCOPED(free_scoped) uint32_t *rows = calloc(inherited->rows + 1, sizeof *rows);
    if (!rows)
        return err_nomem(err);
    if (!stack_table_add_all(&profile->stacks, &inherited->stacks, rows, err) || !profile_extend(profile, 0, err))
        return false;
    for (size_t i = 0; i < inherited->rows; i++)
        subtract_row(profile, rows[i], inherited->columns[FIELD_ALLOC_OBJECTS][i],
                     inherited->columns[FIELD_ALLOC_BYTES][i]);
    return true;
}
