/* All is varints, and bytes after their length: the coverage and the periods; the modules, and the locations as
 * entries.h has them; and for each stack its locations and its values. A gauge has two halves, the low one first. */
#include "lib/select/partial.h"
#include "lib/store/db/entries.h"

enum { HALF_BITS = 64 };

static void put_stacks(const struct partial *partial, struct buf *out) {
    const struct profile *profile = &partial->profile;
    buf_varint(out, profile->rows);
    for (size_t row = 0; row < profile->rows; row++) {
        struct stack stack = stack_table_stack(&profile->stacks, row);
        buf_varint(out, stack.depth);
        for (size_t i = 0; i < stack.depth; i++)
            buf_varint(out, stack.locations[i]);
        FOR_EACH_FIELD (field, profile->fields & ~FIELDS_GAUGE)
            buf_varint(out, profile->columns[field][row]);
        FOR_EACH_FIELD (field, profile->fields & FIELDS_GAUGE) {
            buf_varint(out, (uint64_t)partial->weighted[field].at[row]);
            buf_varint(out, (uint64_t)(partial->weighted[field].at[row] >> HALF_BITS));
        }
    }
}

/* TIME_NONE becomes 0. */
static uint64_t code_of_time(int64_t time_ms) {
    return time_ms == TIME_NONE ? 0 : (uint64_t)time_ms + 1;
}

bool partial_encode(const struct partial *partial, struct buf *out, struct err *err) {
    const struct coverage *coverage = &partial->coverage;
    const struct stack_table *table = &partial->profile.stacks;
    SCOPED(buf_deinit) struct buf location = {0};
    const uint64_t head[] = {partial->profile.fields,
                             coverage->profiles,
                             coverage->processes,
                             code_of_time(coverage->first_ms),
                             code_of_time(coverage->last_ms),
                             code_of_time(coverage->moment_ms),
                             coverage->fields,
                             coverage->sources,
                             coverage->coarse,
                             (uint64_t)partial->stood_ms,
                             partial->standing.len};
    for (size_t i = 0; i < COUNT_OF(head); i++)
        buf_varint(out, head[i]);
    for (size_t i = 0; i < partial->standing.len; i++) {
        buf_varint(out, (uint64_t)partial->standing.at[i].from_ms);
        buf_varint(out, (uint64_t)partial->standing.at[i].until_ms);
    }
    buf_varint(out, table->modules.len);
    for (const struct module *module = table->modules.at; module < vec_end(&table->modules); module++) {
        stored_bytes_put(out, (struct bytes){module->build_id.bytes, module->build_id.len});
        buf_append(out, module->path, strlen(module->path) + 1);
    }
    buf_varint(out, table->locations.len);
    for (size_t i = 0; i < table->locations.len; i++) {
        location.len = 0;
        entry_location_encode(&table->locations.at[i], &location);
        stored_bytes_put(out, buf_bytes(&location));
    }
    put_stacks(partial, out);
    return buf_ok(&location, err) && buf_ok(out, err);
}

static bool take_below(struct cursor *c, size_t limit, int64_t *out, struct err *err) {
    return stored_int_take(c, (int64_t)limit, out, err) &&
           ((size_t)*out < limit || err_damaged(err, "an id is unknown"));
}

static bool take_time(struct cursor *c, int64_t *out, struct err *err) {
    if (!stored_int_take(c, INT64_MAX / 2, out, err))
        return false;
    *out = *out ? *out - 1 : TIME_NONE;
    return true;
}

static bool take_head(struct cursor *c, struct partial *out, struct err *err) {
    struct coverage *coverage = &out->coverage;
    int64_t fields, covered, sources, coarse, stood_ms, periods;
    if (!stored_int_take(c, FIELDS_ALL, &fields, err) || !stored_u64_take(c, &coverage->profiles, err) ||
        !stored_u64_take(c, &coverage->processes, err) || !take_time(c, &coverage->first_ms, err) ||
        !take_time(c, &coverage->last_ms, err) || !take_time(c, &coverage->moment_ms, err) ||
        !stored_int_take(c, FIELDS_ALL | TOTALS_MEMORY, &covered, err) ||
        !take_below(c, SOURCE_BIT(SOURCE_COUNT), &sources, err) || !stored_int_take(c, 1, &coarse, err) ||
        !stored_int_take(c, INT64_MAX, &stood_ms, err) || !stored_int_take(c, INT64_MAX, &periods, err))
        return false;
    coverage->fields = (field_set)covered;
    coverage->sources = (source_set)sources;
    coverage->coarse = coarse;
    out->stood_ms = (double)stood_ms;
    for (struct period period; periods-- > 0;)
        if (!stored_int_take(c, INT64_MAX / 2, &period.from_ms, err) ||
            !stored_int_take(c, INT64_MAX / 2, &period.until_ms, err) || !periods_add(&out->standing, period, err))
            return false;
    return partial_extend(out, (field_set)fields, err);
}

/* Each is new to the table, so ids stay as they were. */
static bool take_locations(struct cursor *c, struct stack_table *table, struct err *err) {
    struct bytes bytes;
    int64_t count;
    uint32_t id;
    for (bool ok = stored_int_take(c, INT64_MAX, &count, err); !ok || count-- > 0;) {
        const char *path;
        if (!ok || !stored_bytes_take(c, &bytes, err) ||
            !(stored_text_take(c, &path) || err_damaged(err, "a path is cut short")))
            return false;
        struct build_id build_id = build_id_of(bytes.data, bytes.len);
        if (!stack_table_add_module(table, &build_id, path, &id, err))
            return false;
    }
    for (bool ok = stored_int_take(c, INT64_MAX, &count, err); !ok || count-- > 0;) {
        struct location location;
        if (!ok || !stored_bytes_take(c, &bytes, err) || !entry_location_decode(bytes, &location, err) ||
            !(location.module == ID_NONE || location.module < table->modules.len ||
              err_damaged(err, "an id is unknown")) ||
            !stack_table_add_location(table, &location, &id, err))
            return false;
    }
    return true;
}

static bool take_stack(struct cursor *c, struct partial *out, struct err *err) {
    struct profile *profile = &out->profile;
    uint32_t locations[STACK_MAX_DEPTH], id;
    int64_t depth, location;
    if (!stored_int_take(c, STACK_MAX_DEPTH, &depth, err))
        return false;
    for (int64_t i = 0; i < depth; locations[i++] = (uint32_t)location)
        if (!take_below(c, profile->stacks.locations.len, &location, err))
            return false;
    if (!stack_table_add_stack(&profile->stacks, (struct stack){locations, (size_t)depth}, &id, err) ||
        !partial_extend(out, 0, err))
        return false;
    FOR_EACH_FIELD (field, profile->fields & ~FIELDS_GAUGE)
        if (!stored_u64_take(c, &profile->columns[field][id], err))
            return false;
    FOR_EACH_FIELD (field, profile->fields & FIELDS_GAUGE) {
        uint64_t low, high;
        if (!stored_u64_take(c, &low, err) || !stored_u64_take(c, &high, err))
            return false;
        out->weighted[field].at[id] = (uint128_t)high << HALF_BITS | low;
    }
    return true;
}

bool partial_decode(struct bytes encoded, struct partial *out, struct err *err) {
    struct cursor c = cursor_over(encoded);
    int64_t stacks = 0;
    bool ok = take_head(&c, out, err) && take_locations(&c, &out->profile.stacks, err) &&
              stored_int_take(&c, INT64_MAX, &stacks, err);
    while (ok && stacks-- > 0)
        ok = take_stack(&c, out, err);
    if (ok ? cursor_left(&c) > 0 : err->cause == ERR_DAMAGED)
        return err_at(err, ERR_MALFORMED, c.pos, "a partial sum cannot be decoded");
    return ok;
}
