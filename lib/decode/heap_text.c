#include "lib/decode/heap_text.h"

#include "lib/base/memory_map.h"
#include "lib/decode/layout.h"

#include <math.h>
#include <sys/param.h>

void heap_text_deinit(struct heap_text *text) {
    address_space_deinit(&text->space);
    jeprof_names_deinit(&text->names);
    free(text->seen);
}

bool heap_text_next_line(struct lines *lines, struct cursor *line) {
    for (struct bytes text; lines_next(lines, &text);) {
        *line = cursor_over(text);
        if (!scan_end(line))
            return true;
    }
    return false;
}

bool heap_text_check_line_ends(struct bytes bytes, struct err *err) {
    struct lines lines = lines_over(bytes);
    struct cursor line;
    if (!heap_text_next_line(&lines, &line) || line_check((struct bytes){line.base, line.len}, err))
        return true;
    err->offset = lines.start;
    return err_prefix(err, "line %zu", lines.number);
}

/* gperftools counts objects in 32 bits with a sign. An allocated count that is negative has wrapped; a live one comes
 * of unmapping in pieces what was mapped whole. */
static bool scan_pair(struct cursor *line, bool is_counter, struct heap_pair *out) {
    bool negative = scan_text(line, "-");
    if (!scan_decimal(line, &out->objects) || !scan_text(line, ":") || !scan_decimal(line, &out->bytes))
        return false;
    if (negative)
        out->objects = is_counter ? (uint32_t)-out->objects : 0;
    return true;
}

bool heap_text_scan_counts(struct cursor *line, struct heap_counts *out) {
    return scan_pair(line, false, &out->inuse) && scan_text(line, "[") && scan_pair(line, true, &out->alloc) &&
           scan_text(line, "]");
}

bool heap_text_scan_title(struct cursor *line, struct heap_counts *totals) {
    return scan_text(line, "heap profile:") && heap_text_scan_counts(line, totals) && scan_text(line, "@");
}

bool heap_text_expected(const struct heap_text *text, const char *what, struct err *err) {
    return err_at(err, ERR_MALFORMED, text->lines.start, "line %zu: expected %s", text->lines.number, what);
}

bool heap_text_check_single(const struct heap_text *text, struct cursor line, struct err *err) {
    return !memory_map_is_boundary(line) ||
           err_at(err, ERR_MALFORMED, text->lines.start,
                  "line %zu: several dumps are joined here; give each a file of its own", text->lines.number);
}

bool heap_text_push(struct heap_text *text, uint32_t location, struct err *err) {
    return stack_table_push(&text->out->profile.stacks, text->stack, &text->depth, location, err);
}

bool heap_text_open(struct heap_text *text, const struct decode_input *input, struct err *err) {
    struct bytes records;
    if (!heap_text_check_line_ends(input->bytes, err) || !address_space_read_map(&text->space, input, &records, err))
        return false;
    text->lines = jeprof_names_skip(records);
    return jeprof_names_read(&text->names, records, err);
}

/* The module stays, as it tells the allocator's frames where their names do not. */
static bool push_named(struct heap_text *text, struct bytes chain, uint32_t place, struct err *err) {
    struct stack_table *table = &text->out->profile.stacks;
    struct location location = {.kind = LOCATION_NAMED, .module = table->locations.at[place].module};
    while (chain.len) {
        struct bytes name = jeprof_names_pop(&chain);
        SCOPED(free_scoped) char *function = strndup((const char *)name.data, name.len);
        uint32_t id;
        if (!function)
            return err_nomem(err);
        location.function = function;
        location.inlined = chain.len > 0;
        if (!stack_table_add_location(table, &location, &id, err) || !heap_text_push(text, id, err))
            return false;
    }
    return true;
}

static inline struct seen_text *seen_slot(struct heap_text *text, const uint8_t *at) {
    uint64_t mixed = (load_u64le(at) + (load_u64le(at + sizeof(uint64_t)) * 3)) * 0x9e3779b97f4a7c15U;
    return &text->seen[mixed >> (64 - text->seen_bits)];
}

/* Takes a run of addresses that are spelt as before. */
static void take_seen(struct heap_text *text, struct cursor *line) {
    const uint8_t *at = line->base + line->pos, *end = line->base + line->len;
    size_t depth = text->depth;
    while (end - at >= SEEN_TEXT_BYTES && depth < STACK_MAX_DEPTH) {
        const struct seen_text *seen = seen_slot(text, at);
        if (!seen->len || memcmp(seen->text, at, SEEN_TEXT_BYTES) != 0)
            break;
        text->stack[depth++] = seen->location;
        at += seen->len;
    }
    text->depth = depth;
    line->pos = (size_t)(at - line->base);
}

/* Sizes the tables by the text. A small dump would otherwise spend most of its time on clearing or growing them. */
static bool make_room(struct heap_text *text, struct err *err) {
    enum { BYTES_PER_ADDRESS = 12, USUAL_DEPTH = 8, LEAST_BITS = 6, MOST_BITS = 12 };
    size_t addresses = MIN(text->lines.input.len / BYTES_PER_ADDRESS, 1U << MOST_BITS);
    for (text->seen_bits = LEAST_BITS; 2U << text->seen_bits <= addresses;)
        text->seen_bits++;
    struct stack_table *table = &text->out->profile.stacks;
    return ((text->seen = calloc(1U << text->seen_bits, sizeof *text->seen)) || err_nomem(err)) &&
           stack_table_reserve(table, addresses / USUAL_DEPTH, addresses, err) &&
           stack_table_reserve_locations(table, addresses, err);
}

bool heap_text_read_stack(struct heap_text *text, struct cursor *line, struct err *err) {
    if (!text->seen && !make_room(text, err))
        return false;
    for (text->depth = 0;;) {
        take_seen(text, line);
        struct cursor before = *line;
        uint64_t address;
        uint32_t location;
        if (scan_end(line))
            return true;
        if (!scan_hex(line, &address))
            return heap_text_expected(text, "addresses in hex", err);
        if (!address_space_locate(&text->space, &text->out->profile.stacks, address, &location, err))
            return false;
        struct bytes chain = text->names.chains.len ? jeprof_names_find(&text->names, address) : (struct bytes){0};
        if (!(chain.len ? push_named(text, chain, location, err) : heap_text_push(text, location, err)))
            return false;
        if (!chain.len && cursor_left(&before) >= SEEN_TEXT_BYTES && line->pos - before.pos < SEEN_TEXT_BYTES) {
            struct seen_text *seen = seen_slot(text, before.base + before.pos);
            *seen = (struct seen_text){.location = location, .len = (uint32_t)(line->pos - before.pos)};
            memcpy(seen->text, before.base + before.pos, SEEN_TEXT_BYTES);
        }
    }
}

bool heap_text_read_counts(const struct heap_text *text, struct cursor *line, struct heap_counts *out,
                           struct err *err) {
    struct cursor whole = *line;
    return (heap_text_scan_counts(line, out) && scan_text(line, "@")) ||
           (heap_text_check_single(text, whole, err) &&
            heap_text_expected(text, "a record, \"OBJECTS: BYTES [OBJECTS: BYTES] @ ADDRESSES\"", err));
}

static uint64_t scale_value(uint64_t value, double factor, enum heap_scaling scaling) {
    double scaled = (double)value * factor;
    if (scaling == HEAP_SCALE_NEAREST)
        scaled = round(scaled);
    return scaled < 0x1p64 ? (uint64_t)scaled : UINT64_MAX;
}

/* An object of s bytes is sampled with the probability 1 - exp(-s / rate). The steps are the reference tools', so
 * that the rounding is theirs too. */
static struct heap_pair unsample(const struct heap_text *text, struct heap_pair pair) {
    if (text->scaling == HEAP_EXACT)
        return pair;
    if (!pair.objects || !pair.bytes)
        return (struct heap_pair){0};
    if (text->scaling == HEAP_SCALE_DOWN && text->rate_bytes <= 1)
        return pair;
    double mean_bytes = (double)pair.bytes / (double)pair.objects;
    double factor = 1 / (1 - exp(-mean_bytes / (double)text->rate_bytes));
    return (struct heap_pair){scale_value(pair.objects, factor, text->scaling),
                              scale_value(pair.bytes, factor, text->scaling)};
}

bool heap_text_add(struct heap_text *text, const struct heap_counts *counts, struct err *err) {
    struct heap_pair inuse = unsample(text, counts->inuse);
    struct heap_pair alloc = text->fields & FIELDS_ALLOC ? unsample(text, counts->alloc) : (struct heap_pair){0};
    if (!(inuse.objects | inuse.bytes | alloc.objects | alloc.bytes))
        return true;
    uint64_t values[FIELD_COUNT] = {[FIELD_ALLOC_OBJECTS] = alloc.objects,
                                    [FIELD_ALLOC_BYTES] = alloc.bytes,
                                    [FIELD_INUSE_OBJECTS] = inuse.objects,
                                    [FIELD_INUSE_BYTES] = inuse.bytes};
    return profile_add(&text->out->profile, (struct stack){text->stack, text->depth}, text->fields, values, err);
}

bool heap_text_finish(struct heap_text *text, const struct decode_input *input, enum source source, struct err *err) {
    text->out->source = source;
    text->out->build = text->space.program;
    text->out->layout = layout_of(text->space.vdso, text->space.stack_end);
    text->out->cumulative = (text->fields & FIELDS_ALLOC) && !(input->envelope && input->envelope->differenced);
    return profile_extend(&text->out->profile, text->fields, err);
}
