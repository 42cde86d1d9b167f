/* A raw MemProf dump, or the agent's pair of them. */
#include "lib/decode/decode.h"
#include "lib/decode/raw_dump.h"

#include <sys/param.h>

/* The second dump of a pair holds exactly the live objects. */
static const struct mib_field live_fields[] = {{FIELD_INUSE_OBJECTS, 0, 4}, {FIELD_INUSE_BYTES, 28, 8}};

/* Hashes a few stacks before it looks any up, so that their cache misses overlap. */
static bool intern_stacks(struct raw_dump *dump, uint32_t *ids, struct err *err) {
    enum { BATCH = 16 };
    struct hash128 hashes[BATCH];
    if (!stack_table_reserve(dump->table, dump->stacks.len, dump->addresses, err))
        return false;
    for (size_t first = 0, count; (count = MIN(BATCH, dump->stacks.len - first)); first += count) {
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

/* Inlined, so that the loop over a constant table unrolls into plain loads and stores. */
__attribute__((always_inline)) static inline void add_values(const struct raw_dump *dump, const uint32_t *ids,
                                                             const struct mib_field *fields, size_t count,
                                                             struct profile *profile) {
    for (size_t row = 0; row < dump->mibs.len; row++) {
        const uint8_t *mib = dump->mibs.at[row];
#pragma GCC unroll 16
        for (size_t k = 0; k < count; k++) {
            uint64_t *cell = &profile->columns[fields[k].field][ids[row]];
            *cell = field_combine(fields[k].field, *cell, mib_value(mib, fields[k]));
        }
    }
}

static bool read_dump(struct cursor *input, uint64_t max_bytes, bool live, struct decoded *out, struct err *err) {
    SCOPED(raw_dump_deinit) struct raw_dump dump = {0};
    if (!raw_dump_init(&dump, input, max_bytes, &out->profile.stacks, err))
        return false;
    out->build = dump.build;
    out->layout = dump.layout;
    SCOPED(free_scoped) uint32_t *ids = calloc(dump.mibs.len + 1, sizeof *ids);
    if (!ids)
        return err_nomem(err);
    if (!intern_stacks(&dump, ids, err) || !profile_extend(&out->profile, live ? FIELDS_INUSE : FIELDS_MEMPROF, err))
        return false;
    if (live)
        add_values(&dump, ids, live_fields, COUNT_OF(live_fields), &out->profile);
    else
        add_values(&dump, ids, mib_fields, COUNT_OF(mib_fields), &out->profile);
    return true;
}

static bool decode_raw(const struct decode_input *input, struct decoded *out, struct err *err) {
    struct cursor dumps = cursor_over(input->bytes);
    bool paired = input->envelope && input->envelope->paired;
    out->source = paired ? SOURCE_MEMPROF_AGENT : SOURCE_MEMPROF_RAW;
    out->cumulative = paired;
    if (!read_dump(&dumps, input->max_bytes, false, out, err) ||
        (paired && !read_dump(&dumps, input->max_bytes, true, out, err)))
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
