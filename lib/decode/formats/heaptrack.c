/* heaptrack's file, or a report that was made of one: what was allocated, and what was live at the end. */
#include "lib/decode/decode.h"
#include "lib/decode/heaptrack_log.h"

#include <inttypes.h>

struct heaptrack_decoder {
    struct heaptrack_log log;
    struct profile *profile;
    VEC(uint32_t) locations;   /* of each address in turn, innermost first */
    VEC(size_t) location_ends; /* by address */
};

static void decoder_deinit(struct heaptrack_decoder *decoder) {
    heaptrack_log_deinit(&decoder->log);
    vec_deinit(&decoder->locations);
    vec_deinit(&decoder->location_ends);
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

static bool add_row(struct heaptrack_decoder *decoder, uint32_t trace, field_set fields, struct err *err) {
    const struct heaptrack_log *log = &decoder->log;
    const struct heaptrack_row *row = &log->rows.at[log->traces.at[trace].row_plus_one - 1];
    uint32_t stack[STACK_MAX_DEPTH];
    size_t depth = 0, seen = 0;
    for (; trace && seen <= STACK_MAX_DEPTH; trace = log->traces.at[trace].parent) {
        uint32_t address = log->traces.at[trace].address;
        size_t i = address ? decoder->location_ends.at[address - 1] : 0;
        for (; i < decoder->location_ends.at[address] && seen <= STACK_MAX_DEPTH; i++, seen++)
            if (!stack_table_push(&decoder->profile->stacks, stack, &depth, decoder->locations.at[i], err))
                return false;
    }
    const uint64_t values[FIELD_COUNT] = {
        [FIELD_ALLOC_OBJECTS] = row->objects,
        [FIELD_ALLOC_BYTES] = row->bytes,
        [FIELD_INUSE_OBJECTS] = row->live.objects,
        [FIELD_INUSE_BYTES] = row->live.bytes,
        [FIELD_LIFETIME_MS] = heaptrack_row_lifetime_ms(log, row),
    };
    return profile_add(decoder->profile, (struct stack){stack, depth}, fields, values, err);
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
    for (uint32_t trace = 0; trace < log->traces.len; trace++) {
        if (log->traces.at[trace].row_plus_one && !add_row(&decoder, trace, fields, err))
            return false;
        /* A line of a few bytes can stand for a deep stack. */
        if (out->profile.stacks.stack_locations.len > input->max_bytes / sizeof(uint32_t))
            return decode_too_large(ERR_NO_OFFSET, input->max_bytes, err);
    }
    return profile_extend(&out->profile, fields, err);
}

const struct decoder decoder_heaptrack = {
    .description = "heaptrack file", .recognizes = heaptrack_log_recognizes, .decode = decode_heaptrack};
