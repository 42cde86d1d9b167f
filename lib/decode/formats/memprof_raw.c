/* A raw MemProf dump, or the agent's pair of them. */
#include "lib/base/parallel.h"
#include "lib/decode/decode.h"
#include "lib/decode/raw_dump.h"

#include <sys/param.h>

/* The second dump of a pair holds exactly the live objects. */
static const struct mib_field live_fields[] = {{FIELD_INUSE_OBJECTS, 0, 4}, {FIELD_INUSE_BYTES, 28, 8}};

enum { ROWS_PER_TASK = 2048, PREFETCH_AHEAD = 16 };

/* Threads hash the rows' stacks side by side and give them their ids and places in turn. Then they fill the places. */
struct row_reader {
    struct raw_dump dump;
    struct profile *profile;
    field_set fields;       /* that are read */
    uint32_t *ids;          /* by row */
    VEC(uint32_t) new_rows; /* those that brought a new stack */
    /* Hashing meets new locations, so each thread but the first has a table of its own for them. */
    struct {
        struct raw_dump dump;
        struct stack_table table;
    } parts[PARALLEL_MAX];
};

static void row_reader_deinit(struct row_reader *reader) {
    for (size_t part = 0; part < PARALLEL_MAX; part++) {
        raw_dump_deinit(&reader->parts[part].dump);
        stack_table_deinit(&reader->parts[part].table);
    }
    raw_dump_deinit(&reader->dump);
    free(reader->ids);
    vec_deinit(&reader->new_rows);
}

static bool place_stacks(struct row_reader *reader, size_t first, size_t count, const struct hash128 *hashes,
                         struct err *err) {
    struct stack_table *table = reader->dump.table;
    for (size_t i = 0, row = first; i < count; i++, row++) {
        size_t known = stack_table_count(table);
        if (i + PREFETCH_AHEAD < count)
            id_index_prefetch(&table->stack_index, hashes[i + PREFETCH_AHEAD].low);
        if (!stack_table_add_blank(table, raw_dump_depth(&reader->dump, row), hashes[i], &reader->ids[row], err))
            return false;
        if (reader->ids[row] == known)
            reader->new_rows.at[reader->new_rows.len++] = (uint32_t)row;
    }
    return true;
}

/* Worker 0 adds locations to the table while another adds stacks, which are separate parts of it. */
static bool hash_and_place(void *context, size_t worker, size_t task, struct err *err) {
    struct row_reader *reader = context;
    struct raw_dump *dump = worker ? &reader->parts[worker].dump : &reader->dump;
    size_t first = task * ROWS_PER_TASK, count = MIN(ROWS_PER_TASK, reader->dump.stacks.len - first);
    struct hash128 hashes[ROWS_PER_TASK];
    if ((!dump->table && !raw_dump_init_part(dump, &reader->dump, &reader->parts[worker].table, err)) ||
        !raw_dump_hash_stacks(dump, first, count, hashes, err))
        return false;
    parallel_await_turn();
    return place_stacks(reader, first, count, hashes, err);
}

static bool fill_stacks(void *context, struct range range, struct err *err) {
    (void)err;
    struct row_reader *reader = context;
    for (size_t i = range.first; i < range.end; i++) {
        uint32_t row = reader->new_rows.at[i];
        raw_dump_locations(&reader->dump, row, stack_table_room(reader->dump.table, reader->ids[row]));
    }
    return true;
}

static bool intern_stacks(struct row_reader *reader, struct err *err) {
    size_t rows = reader->dump.stacks.len;
    reader->ids = reallocarray(NULL, rows + 1, sizeof *reader->ids);
    if (!reader->ids || !vec_reserve(&reader->new_rows, rows))
        return err_nomem(err);
    if (!stack_table_reserve(reader->dump.table, rows, reader->dump.addresses, err) ||
        !parallel_run(howmany(rows, ROWS_PER_TASK), hash_and_place, reader, err))
        return false;
    for (size_t part = 1; part < PARALLEL_MAX; part++)
        if (reader->parts[part].dump.table && !raw_dump_join_part(&reader->dump, &reader->parts[part].dump, err))
            return false;
    return parallel_ranges(reader->new_rows.len, fill_stacks, reader, err);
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
