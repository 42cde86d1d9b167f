#include "lib/profile/profile.h"

#include "lib/base/parallel.h"

const char *field_name(enum field field) {
    static const char *const names[FIELD_COUNT] = {
        [FIELD_ALLOC_OBJECTS] = "alloc_objects",
        [FIELD_ALLOC_BYTES] = "alloc_bytes",
        [FIELD_INUSE_OBJECTS] = "inuse_objects",
        [FIELD_INUSE_BYTES] = "inuse_bytes",
        [FIELD_ACCESSES] = "accesses",
        [FIELD_LIFETIME_MS] = "lifetime_ms",
        [FIELD_DENSITY] = "density",
        [FIELD_LIFETIME_DENSITY] = "lifetime_density",
        [FIELD_MIN_ACCESSES] = "min_accesses",
        [FIELD_MIN_SIZE] = "min_size",
        [FIELD_MIN_LIFETIME_MS] = "min_lifetime_ms",
        [FIELD_MIN_DENSITY] = "min_density",
        [FIELD_MIN_LIFETIME_DENSITY] = "min_lifetime_density",
        [FIELD_MAX_ACCESSES] = "max_accesses",
        [FIELD_MAX_SIZE] = "max_size",
        [FIELD_MAX_LIFETIME_MS] = "max_lifetime_ms",
        [FIELD_MAX_DENSITY] = "max_density",
        [FIELD_MAX_LIFETIME_DENSITY] = "max_lifetime_density",
        [FIELD_MAPPED_BYTES] = "mapped_bytes",
        [FIELD_INUSE_VARIANCE] = "inuse_variance",
        [FIELD_INUSE_AGE] = "inuse_age",
        [FIELD_ALLOC_VARIANCE] = "alloc_variance",
        [FIELD_SAMPLES] = "samples",
        [FIELD_HINTED_BYTES] = "hinted_bytes",
        [FIELD_HINTED_COLD_BYTES] = "hinted_cold_bytes",
    };
    return names[field];
}

const char *source_name(enum source source) {
    static const char *const names[SOURCE_COUNT] = {
        [SOURCE_MEMPROF_RAW] = "memprof",
        [SOURCE_MEMPROF_AGENT] = "memprof-agent",
        [SOURCE_MEMPROF_IMPORT] = "memprof-import",
        [SOURCE_JEMALLOC] = "jemalloc",
        [SOURCE_GPERFTOOLS] = "gperftools",
        [SOURCE_GO_TEXT] = "go-text",
        [SOURCE_PPROF] = "pprof",
        [SOURCE_SAMPLER] = "sampler",
        [SOURCE_SAMPLER_TOUCH] = "sampler-touch",
        [SOURCE_HEAPTRACK] = "heaptrack",
    };
    return names[source];
}

void profile_deinit(struct profile *profile) {
    stack_table_deinit(&profile->stacks);
    for (enum field field = 0; field < FIELD_COUNT; field++)
        free(profile->columns[field]);
    *profile = (struct profile){0};
}

static void fill_identity(struct profile *profile, enum field field, size_t from, size_t to) {
    for (size_t row = from; row < to; row++)
        profile->columns[field][row] = field_identity(field);
}

/* The columns have room for as many stacks as the table has, so stack_table_reserve() serves them too. */
static bool make_room(struct profile *profile, field_set fields, struct err *err) {
    size_t cap = profile->stacks.stack_hashes.cap + 1;
    for (enum field field = 0; field < FIELD_COUNT; field++) {
        if (!((fields | profile->fields) & FIELD_BIT(field)))
            continue;
        uint64_t *column = reallocarray(profile->columns[field], cap, sizeof *column);
        if (!column)
            return err_nomem(err);
        profile->columns[field] = column;
        if (!(profile->fields & FIELD_BIT(field)))
            fill_identity(profile, field, 0, profile->rows);
        profile->fields |= FIELD_BIT(field);
    }
    profile->row_cap = cap;
    return true;
}

static bool fill_new_rows(void *context, struct range range, struct err *err) {
    (void)err;
    struct profile *profile = context;
    FOR_EACH_FIELD (field, profile->fields)
        fill_identity(profile, field, profile->rows + range.first, profile->rows + range.end);
    return true;
}

bool profile_extend(struct profile *profile, field_set fields, struct err *err) {
    size_t rows = stack_table_count(&profile->stacks);
    if ((rows > profile->row_cap || (fields & ~profile->fields)) && !make_room(profile, fields, err))
        return false;
    if (rows > profile->rows && !parallel_ranges(rows - profile->rows, fill_new_rows, profile, err))
        return false;
    profile->rows = rows;
    return true;
}

bool profile_add(struct profile *profile, struct stack stack, field_set fields,
                 const uint64_t values[static FIELD_COUNT], struct err *err) {
    uint32_t row;
    if (!stack_table_add_stack(&profile->stacks, stack, &row, err))
        return false;
    if (row == profile->rows && row < profile->row_cap && fields == profile->fields) {
        FOR_EACH_FIELD (field, fields)
            profile->columns[field][row] = values[field];
        profile->rows++;
        return true;
    }
    if (!profile_extend(profile, fields, err))
        return false;
    FOR_EACH_FIELD (field, fields)
        profile->columns[field][row] = field_combine(field, profile->columns[field][row], values[field]);
    return true;
}

bool profile_merge(struct profile *profile, const struct profile *from, struct err *err) {
    SCOPED(free_scoped) uint32_t *rows = calloc(stack_table_count(&from->stacks) + 1, sizeof *rows);
    if (!rows)
        return err_nomem(err);
    if (!stack_table_add_all(&profile->stacks, &from->stacks, rows, err) || !profile_extend(profile, from->fields, err))
        return false;
    FOR_EACH_FIELD (field, from->fields) {
        uint64_t *column = profile->columns[field];
        for (size_t i = 0; i < from->rows; i++)
            column[rows[i]] = field_combine(field, column[rows[i]], from->columns[field][i]);
    }
    return true;
}

uint64_t profile_total(const struct profile *profile, enum field field) {
    uint64_t total = field_identity(field);
    for (size_t row = 0; profile->columns[field] && row < profile->rows; row++)
        total = field_combine(field, total, profile->columns[field][row]);
    return total;
}
