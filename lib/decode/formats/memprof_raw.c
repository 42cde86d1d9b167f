/* A raw MemProf dump, or the agent's pair of them. */
#include "lib/base/parallel.h"
#include "lib/decode/decode.h"
#include "lib/decode/raw_dump.h"

#include <sys/param.h>

/* The second dump of a pair holds exactly the live objects. */
static const struct mib_field live_fields[] = {{FIELD_INUSE_OBJECTS, 0, 4}, {FIELD_INUSE_BYTES, 28, 8}};

/* Each part of the rows but the first is interned in a table of its own, and those are then added to the profile's. */
struct row_reader {
    struct raw_dump dump;
    struct profile *profile;
    field_set fields; /* that are read */
    uint32_t *ids;    /* by row */
    struct stack_table tables[PARALLEL_MAX];
};

static void row_reader_deinit(struct row_reader *reader) {
    raw_dump_deinit(&reader->dump);
    free(reader->ids);
    for (size_t part = 0; part < PARALLEL_MAX; part++)
        stack_table_deinit(&reader->tables[part]);
}

/* Hashes a few stacks before it looks any up, so that their cache misses overlap. */
static bool intern_rows(struct raw_dump *dump, struct range rows, uint32_t *ids, struct err *err) {
    enum { BATCH = 16 };
    struct hash128 hashes[BATCH];
    for (size_t first = rows.first, count; (count = MIN(BATCH, rows.end - first)); first += count) {
        if (!raw_dump_hash_stacks(dump, first, count, hashes, err))
            return false;
        for (size_t i = 0; i < count; i++)
            id_index_prefetch(&dump->table->stack_index, hashes[i].low);
        for (size_t i = 0; i < count; i++)
            if (!raw_dump_add_stack(dump, first + i, hashes[i], &ids[first + i], err))
                return false;
    }
    return true;
}

static bool intern_part(void *context, struct range rows, struct err *err) {
    struct row_reader *reader = context;
    const struct raw_dump *whole = &reader->dump;
    SCOPED(raw_dump_deinit) struct raw_dump part = {0};
    struct stack_table *table = rows.part ? &reader->tables[rows.part] : whole->table;
    return stack_table_reserve(table, rows.part ? rows.end - rows.first : whole->stacks.len, whole->addresses, err) &&
           raw_dump_init_part(&part, whole, table, err) && intern_rows(&part, rows, reader->ids, err);
}

static bool join_part(struct row_reader *reader, struct range rows, struct err *err) {
    SCOPED(stack_table_deinit) struct stack_table table = reader->tables[rows.part];
    reader->tables[rows.part] = (struct stack_table){0};
    SCOPED(free_scoped) uint32_t *joined = calloc(stack_table_count(&table) + 1, sizeof *joined);
    if (!joined)
        return err_nomem(err);
    if (!stack_table_add_all(reader->dump.table, &table, joined, err))
        return false;
    for (size_t row = rows.first; row < rows.end; row++)
        reader->ids[row] = joined[reader->ids[row]];
    return true;
}

static bool intern_stacks(struct row_reader *reader, struct err *err) {
    size_t rows = reader->dump.stacks.len;
    reader->ids = calloc(rows + 1, sizeof *reader->ids);
    if (!reader->ids)
        return err_nomem(err);
    if (!parallel_ranges(rows, intern_part, reader, err))
        return false;
    for (size_t part = 1; part < parallel_parts(rows); part++)
        if (!join_part(reader, parallel_part(rows, part), err))
            return false;
    return true;
}

/* Inlined, so that the loop over a constant table unrolls into plain loads and stores. */
__attribute__((always_inline)) static inline void add_values(const struct row_reader *reader, struct range stacks,
                                                             const struct mib_field *fields, size_t count) {
    const field_set wanted = reader->fields;
    for (size_t row = 0; row < reader->dump.mibs.len; row++) {
        const uint8_t *mib = reader->dump.mibs.at[row];
        uint32_t id = reader->ids[row];
        if (id < stacks.first || id >= stacks.end)
            continue;
#pragma GCC unroll 16
        for (size_t k = 0; k < count; k++) {
            if (!(wanted & FIELD_BIT(fields[k].field)))
                continue;
            uint64_t *value = &reader->profile->columns[fields[k].field][id];
            *value = field_combine(fields[k].field, *value, mib_value(mib, fields[k]));
        }
    }
}

/* The parts are of the stacks, since two rows may have the same one. */
static bool add_values_of_part(void *context, struct range stacks, struct err *err) {
    (void)err;
    const struct row_reader *reader = context;
    if (reader->fields == FIELDS_INUSE)
        add_values(reader, stacks, live_fields, COUNT_OF(live_fields));
    else
        add_values(reader, stacks, mib_fields, COUNT_OF(mib_fields));
    return true;
}

static bool read_dump(struct cursor *input, uint64_t max_bytes, field_set fields, struct decoded *out,
                      struct err *err) {
    SCOPED(row_reader_deinit) struct row_reader reader = {.profile = &out->profile, .fields = fields};
    if (!raw_dump_init(&reader.dump, input, max_bytes, &out->profile.stacks, err))
        return false;
    out->build = reader.dump.build;
    out->layout = reader.dump.layout;
    return intern_stacks(&reader, err) && profile_extend(&out->profile, fields, err) &&
           parallel_ranges(out->profile.rows, add_values_of_part, &reader, err);
}

static bool decode_raw(const struct decode_input *input, struct decoded *out, struct err *err) {
    struct cursor dumps = cursor_over(input->bytes);
    bool paired = input->envelope && input->envelope->paired;
    out->source = paired ? SOURCE_MEMPROF_AGENT : SOURCE_MEMPROF_RAW;
    out->cumulative = paired;
    if (!read_dump(&dumps, input->max_bytes, FIELDS_MEMPROF & ~(paired ? 0 : input->unwanted), out, err) ||
        (paired && !read_dump(&dumps, input->max_bytes, FIELDS_INUSE, out, err)))
        return false;
    if (cursor_left(&dumps))
        return err_at(err, ERR_MALFORMED, dumps.pos, "%zu bytes follow the %s", cursor_left(&dumps),
                      paired ? "pair of dumps" : "dump");
    return true;
}

const struct decoder decoder_memprof_raw = {
    .description = "raw MemProf dump",
    .recognizes = raw_may_start,
    .decode = decode_raw,
};
