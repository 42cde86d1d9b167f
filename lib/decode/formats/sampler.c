/* A copy of a sampler's table. With the envelope's `peak`, it gives the heap as it was at its highest. */
#include "lib/decode/decode.h"
#include "lib/decode/sampler_records.h"
#include "lib/profile/module_path.h"

#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

_Static_assert((size_t)TABLE_MAX_DEPTH <= (size_t)STACK_MAX_DEPTH, "a profile holds any stack of a table");

enum { KIB = 1024, THOUSANDTHS_PER_HUNDREDTH = 10, UNJUDGED_DENSITY = 500 };
/* No process holds more than its address space, or allocates more than 1 GB a second for two years. */
#define MAX_LIVE (UINT64_C(1) << 47)
#define MAX_ALLOCATED (UINT64_C(1) << 56)

struct table_reader {
    struct table_header header;
    uint64_t age_ms;
    bool peak;
    field_set fields;
    struct profile *profile;
    VEC(struct {
        struct sampler_record record;
        uint32_t id; /* ID_NONE until a stack uses it */
    }) modules;
    struct key_set frames;
    VEC(uint32_t) locations; /* by id in `frames` */
};

static void table_reader_deinit(struct table_reader *reader) {
    vec_deinit(&reader->modules);
    key_set_deinit(&reader->frames);
    vec_deinit(&reader->locations);
}

static bool recognizes(struct bytes bytes) {
    return bytes.len >= sizeof(uint64_t) && load_u64le(bytes.data) == TABLE_MAGIC;
}

static bool add_module(struct table_reader *reader, const struct sampler_record *module, uint32_t *out,
                       struct err *err) {
    char path[sizeof MODULE_NOTE_NO_BUILD_ID + PATH_MAX];
    snprintf(path, sizeof path, "%s%s", module->build_id.len ? "" : MODULE_NOTE_NO_BUILD_ID "]", module->text);
    return stack_table_add_module(&reader->profile->stacks, &module->build_id, path, out, err);
}

static bool make_location(struct table_reader *reader, uint64_t frame, size_t offset, struct location *out,
                          struct err *err) {
    static const char *const marks[MARK_COUNT] = {[MARK_TABLE_FULL] = "[sampler's table full]",
                                                  [MARK_GENERATED_CODE] = "[generated code]",
                                                  [MARK_STACK_CUT] = STACK_CUT_NAME};
    uint64_t number = frame >> TABLE_MODULE_SHIFT, address = frame - table_frame(number, 0);
    if (number == TABLE_NO_MODULE && address < MARK_COUNT) {
        *out = (struct location){.kind = LOCATION_NAMED, .module = ID_NONE, .function = marks[address]};
        return true;
    }
    if (number >= reader->modules.len)
        return err_at(err, ERR_MALFORMED, offset, "a frame in the table is of no module");
    typeof(reader->modules.at) module = &reader->modules.at[number];
    if (module->id == ID_NONE && !add_module(reader, &module->record, &module->id, err))
        return false;
    *out = (struct location){.kind = LOCATION_ADDRESS, .module = module->id, .address = address};
    return true;
}

static bool locate(struct table_reader *reader, uint64_t frame, size_t offset, uint32_t *out, struct err *err) {
    uint32_t id;
    struct location location;
    if (!key_set_add(&reader->frames, frame, &id, err))
        return false;
    if (id < reader->locations.len) {
        *out = reader->locations.at[id];
        return true;
    }
    return make_location(reader, frame, offset, &location, err) &&
           stack_table_add_location(&reader->profile->stacks, &location, out, err) &&
           (vec_push(&reader->locations, *out) || err_nomem(err));
}

/* A sum modulo 2^64 that was copied in the middle of a change can come out a little below zero. */
static uint64_t not_negative(uint64_t sum) {
    return (int64_t)sum < 0 ? 0 : sum;
}

static uint64_t in_square_kib(uint64_t variance) {
    return (not_negative(variance) + (KIB / 2)) / KIB;
}

/* The objects whose density is not known yet are taken to be like the others. */
static uint64_t total_density(const struct table_stack *stack) {
    if (!stack->judged_objects)
        return stack->objects * UNJUDGED_DENSITY;
    return (uint64_t)((unsigned __int128)not_negative(stack->densities) * stack->objects / stack->judged_objects /
                      THOUSANDTHS_PER_HUNDREDTH);
}

static bool add_stack(struct table_reader *reader, const struct sampler_record *record, struct err *err) {
    struct table_stack stack;
    memcpy(&stack, record->content.data, sizeof stack);
    struct table_live live = reader->peak && stack.peak_epoch == reader->header.peak.epoch ? stack.at_peak : stack.live;
    if ((live.objects | live.bytes | live.mapped_bytes | stack.own_live_objects) >= MAX_LIVE ||
        (stack.objects | stack.bytes | stack.samples | stack.hinted_bytes | stack.hinted_cold_bytes) >= MAX_ALLOCATED)
        return err_at(err, ERR_MALFORMED, record->offset, "the table has a count that no process can reach");
    if (!live.objects && !live.mapped_bytes && (reader->peak || !stack.objects))
        return true;
    uint32_t locations[TABLE_MAX_DEPTH];
    size_t depth = (record->content.len - sizeof stack) / sizeof(uint64_t);
    for (size_t i = 0; i < depth; i++)
        if (!locate(reader, load_u64le(record->content.data + sizeof stack + (i * sizeof(uint64_t))), record->offset,
                    &locations[i], err))
            return false;
    const uint64_t values[FIELD_COUNT] = {
        [FIELD_INUSE_OBJECTS] = live.objects,
        [FIELD_INUSE_BYTES] = live.bytes,
        [FIELD_INUSE_VARIANCE] = in_square_kib(live.variance),
        [FIELD_INUSE_AGE] = not_negative((live.bytes * (reader->age_ms / SECOND_MS)) - live.births) / KIB,
        [FIELD_MAPPED_BYTES] = live.mapped_bytes,
        [FIELD_ALLOC_OBJECTS] = stack.objects,
        [FIELD_ALLOC_BYTES] = stack.bytes,
        [FIELD_ALLOC_VARIANCE] = in_square_kib(stack.variance),
        [FIELD_SAMPLES] = stack.samples,
        [FIELD_LIFETIME_MS] = not_negative(stack.lifetimes + (stack.own_live_objects * reader->age_ms)),
        [FIELD_LIFETIME_DENSITY] = total_density(&stack),
        [FIELD_HINTED_BYTES] = stack.hinted_bytes,
        [FIELD_HINTED_COLD_BYTES] = stack.hinted_cold_bytes,
    };
    return profile_add(reader->profile, (struct stack){locations, depth}, reader->fields, values, err);
}

static field_set fields_of(const struct table_header *header, bool peak) {
    field_set live =
        FIELDS_INUSE | FIELD_BIT(FIELD_INUSE_VARIANCE) | FIELD_BIT(FIELD_INUSE_AGE) | FIELD_BIT(FIELD_MAPPED_BYTES);
    if (peak)
        return live;
    return live | FIELDS_ALLOC | FIELD_BIT(FIELD_ALLOC_VARIANCE) | FIELD_BIT(FIELD_SAMPLES) |
           FIELD_BIT(FIELD_LIFETIME_MS) | (header->flags & TABLE_TOUCH ? FIELDS_CLANG : 0) |
           (header->flags & TABLE_HINTED ? FIELD_BIT(FIELD_HINTED_BYTES) | FIELD_BIT(FIELD_HINTED_COLD_BYTES) : 0);
}

static bool decode_sampler(const struct decode_input *input, struct decoded *out, struct err *err) {
    SCOPED(table_reader_deinit) struct table_reader reader = {.profile = &out->profile,
                                                              .peak = input->envelope && input->envelope->peak};
    const struct table_header *header = &reader.header;
    struct cursor records;
    if (!sampler_records_open(input->bytes, &reader.header, &records, err))
        return false;
    reader.age_ms = reader.peak ? header->peak.age_ms : MAX(header->age_ms, header->notes.age_ms);
    reader.fields = fields_of(header, reader.peak);
    out->source = header->flags & TABLE_TOUCH ? SOURCE_SAMPLER_TOUCH : SOURCE_SAMPLER;
    out->cumulative = !reader.peak;
    out->time_ms = header->started_ms + (int64_t)reader.age_ms;
    for (struct sampler_record record; cursor_left(&records);) {
        if (!sampler_records_next(&records, &record, err) ||
            (record.kind == TABLE_STACK && !add_stack(&reader, &record, err)))
            return false;
        if (record.kind == TABLE_MODULE && !vec_push(&reader.modules, (typeof(*reader.modules.at)){record, ID_NONE}))
            return err_nomem(err);
        if (record.is_program)
            out->build = record.build_id;
    }
    return profile_extend(&out->profile, reader.fields, err);
}

const struct decoder decoder_sampler = {
    .description = "sampler's table", .recognizes = recognizes, .decode = decode_sampler};
