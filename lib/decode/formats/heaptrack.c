/* heaptrack's file, or a report that was made of one: what was allocated, and what was live at the end. */
#include "lib/decode/decode.h"
#include "lib/decode/heaptrack_log.h"

#include <inttypes.h>
#include <sys/param.h>

/* A trace's locations are the outer ones of every stack that passes through it. */
struct trace_locations {
    uint32_t depth;
    uint32_t stack_plus_one; /* of such a stack that is whole, once there is one */
};

struct heaptrack_decoder {
    struct heaptrack_log log;
    struct profile *profile;
    VEC(uint32_t) locations;   /* of each address in turn, innermost first */
    VEC(size_t) location_ends; /* by address */
    struct trace_locations *traces;
    uint32_t *stack_ids; /* by row */
};

static void decoder_deinit(struct heaptrack_decoder *decoder) {
    heaptrack_log_deinit(&decoder->log);
    vec_deinit(&decoder->locations);
    vec_deinit(&decoder->location_ends);
    free(decoder->traces);
    free(decoder->stack_ids);
}

/* The file does not say where its modules lay, so an address without a name is shown as it is. */
static bool add_address(struct heaptrack_decoder *decoder, size_t number, struct err *err) {
    const struct heaptrack_log *log = &decoder->log;
    const struct heaptrack_address *address = &log->addresses.at[number];
    struct stack_table *table = &decoder->profile->stacks;
    uint32_t module = ID_NONE, id;
    struct short_text unnamed;
    snprintf(unnamed.s, sizeof unnamed.s, "0x%" PRIx64, address->address);
    if (address->module &&
        !stack_table_add_module(table, &(struct build_id){0}, heaptrack_log_string(log, address->module), &module, err))
        return false;
    size_t first = number ? address[-1].frames_end : 0;
    for (size_t i = first; i == first || i < address->frames_end; i++) {
        struct heaptrack_frame frame = i < address->frames_end ? log->frames.at[i] : (struct heaptrack_frame){0};
        const char *function = heaptrack_log_string(log, frame.function);
        struct location location = {.kind = LOCATION_NAMED,
                                    .module = module,
                                    .function = function[0] ? function : unnamed.s,
                                    .file = heaptrack_log_string(log, frame.file),
                                    .line = frame.line,
                                    .inlined = i + 1 < address->frames_end};
        if (!stack_table_add_location(table, &location, &id, err) ||
            !(vec_push(&decoder->locations, id) || err_nomem(err)))
            return false;
    }
    return vec_push(&decoder->location_ends, decoder->locations.len) || err_nomem(err);
}

static struct stack locations_of(const struct heaptrack_decoder *decoder, uint32_t trace) {
    uint32_t address = decoder->log.traces.at[trace].address;
    size_t first = address ? decoder->location_ends.at[address - 1] : 0;
    return (struct stack){decoder->locations.at + first, decoder->location_ends.at[address] - first};
}

/* Finds each trace's depth, which stops at one more than a stack can have, and makes room for all stacks. */
static bool measure_traces(struct heaptrack_decoder *decoder, struct err *err) {
    const struct heaptrack_log *log = &decoder->log;
    struct trace_locations *traces = decoder->traces = calloc(log->traces.len + 1, sizeof *traces);
    size_t total = 0;
    if (!traces || !(decoder->stack_ids = calloc(log->rows.len + 1, sizeof *decoder->stack_ids)))
        return err_nomem(err);
    for (uint32_t trace = 1; trace < log->traces.len; trace++) {
        size_t depth = traces[log->traces.at[trace].parent].depth + locations_of(decoder, trace).depth;
        traces[trace].depth = (uint32_t)MIN(depth, STACK_MAX_DEPTH + 1);
        total += log->traces.at[trace].row_plus_one ? MIN(depth, STACK_MAX_DEPTH) : 0;
    }
    /* A line of a few bytes can stand for a deep stack. */
    if (total > log->max_bytes / sizeof(uint32_t))
        return decode_too_large(ERR_NO_OFFSET, log->max_bytes, err);
    return stack_table_reserve(&decoder->profile->stacks, log->rows.len, total, err);
}

struct found_stack {
    uint32_t trace;
    size_t depth;
    struct hash128 hash;
    uint32_t locations[STACK_MAX_DEPTH];
};

/* Goes outwards until it meets a trace of an earlier stack, and copies the rest from that. */
static bool find_stack(struct heaptrack_decoder *decoder, uint32_t trace, struct found_stack *out, struct err *err) {
    struct stack_table *table = &decoder->profile->stacks;
    bool is_whole = decoder->traces[trace].depth <= STACK_MAX_DEPTH;
    out->trace = trace;
    out->depth = 0;
    for (size_t seen = 0; trace && seen <= STACK_MAX_DEPTH; trace = decoder->log.traces.at[trace].parent) {
        struct trace_locations known = decoder->traces[trace];
        if (is_whole && known.stack_plus_one) {
            struct stack earlier = stack_table_stack(table, known.stack_plus_one - 1);
            memcpy(out->locations + out->depth, earlier.locations + earlier.depth - known.depth,
                   known.depth * sizeof *out->locations);
            out->depth += known.depth;
            break;
        }
        struct stack own = locations_of(decoder, trace);
        for (size_t i = 0; i < own.depth && seen <= STACK_MAX_DEPTH; i++, seen++)
            if (!stack_table_push(table, out->locations, &out->depth, own.locations[i], err))
                return false;
    }
    out->hash = stack_table_hash(table, (struct stack){out->locations, out->depth});
    id_index_prefetch(&table->stack_index, out->hash.low);
    return true;
}

static bool add_stack(struct heaptrack_decoder *decoder, const struct found_stack *found, struct err *err) {
    const struct heaptrack_trace *traces = decoder->log.traces.at;
    uint32_t *id = &decoder->stack_ids[traces[found->trace].row_plus_one - 1];
    if (!stack_table_add_hashed(&decoder->profile->stacks, (struct stack){found->locations, found->depth}, found->hash,
                                id, err))
        return false;
    if (decoder->traces[found->trace].depth <= STACK_MAX_DEPTH)
        for (uint32_t trace = found->trace; trace && !decoder->traces[trace].stack_plus_one;
             trace = traces[trace].parent)
            decoder->traces[trace].stack_plus_one = *id + 1;
    return true;
}

/* Each stack is added a few turns after it is found, by when its place in the index has been fetched. */
static bool add_stacks(struct heaptrack_decoder *decoder, struct err *err) {
    enum { TURNS = 4 };
    struct found_stack found[TURNS];
    const struct heaptrack_log *log = &decoder->log;
    size_t count = 0;
    for (uint32_t trace = 0; trace < log->traces.len; trace++) {
        if (!log->traces.at[trace].row_plus_one)
            continue;
        struct found_stack *oldest = &found[count % TURNS];
        if ((count >= TURNS && !add_stack(decoder, oldest, err)) || !find_stack(decoder, trace, oldest, err))
            return false;
        count++;
    }
    for (size_t i = count - MIN(count, TURNS); i < count; i++)
        if (!add_stack(decoder, &found[i % TURNS], err))
            return false;
    return true;
}

static void add_values(const struct heaptrack_decoder *decoder, field_set fields) {
    const struct heaptrack_log *log = &decoder->log;
    uint64_t values[FIELD_COUNT] = {0};
    for (size_t i = 0; i < log->rows.len; i++) {
        const struct heaptrack_row *row = &log->rows.at[i];
        values[FIELD_ALLOC_OBJECTS] = row->objects;
        values[FIELD_ALLOC_BYTES] = row->bytes;
        values[FIELD_INUSE_OBJECTS] = row->live.objects;
        values[FIELD_INUSE_BYTES] = row->live.bytes;
        values[FIELD_LIFETIME_MS] = heaptrack_row_lifetime_ms(log, row);
        FOR_EACH_FIELD (field, fields) {
            uint64_t *sum = &decoder->profile->columns[field][decoder->stack_ids[i]];
            *sum = field_combine(field, *sum, values[field]);
        }
    }
}

static bool decode_heaptrack(const struct decode_input *input, struct decoded *out, struct err *err) {
    SCOPED(decoder_deinit) struct heaptrack_decoder decoder = {.log.max_bytes = input->max_bytes,
                                                               .profile = &out->profile};
    const struct heaptrack_log *log = &decoder.log;
    size_t used;
    if (!heaptrack_log_read(&decoder.log, input->bytes, &used, err))
        return false;
    field_set fields = log->is_live_only ? FIELDS_INUSE : FIELDS_INUSE | FIELDS_ALLOC | FIELD_BIT(FIELD_LIFETIME_MS);
    out->source = SOURCE_HEAPTRACK;
    if (log->is_cut || used < input->bytes.len)
        out->dropped = "the file is cut off, so what was live at that point is given as left at the end";
    for (size_t i = 0; i < log->addresses.len; i++)
        if (!add_address(&decoder, i, err))
            return false;
    if (!measure_traces(&decoder, err) || !add_stacks(&decoder, err) || !profile_extend(&out->profile, fields, err))
        return false;
    add_values(&decoder, fields);
    return true;
}

const struct decoder decoder_heaptrack = {
    .description = "heaptrack file", .recognizes = heaptrack_log_recognizes, .decode = decode_heaptrack};
