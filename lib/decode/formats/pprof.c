/* Heap profiles in pprof's protobuf. Their values are unsampled already. */
#include "lib/base/scan.h"
#include "lib/decode/decode.h"
#include "lib/decode/layout.h"
#include "lib/decode/pprof_file.h"
#include "lib/profile/pprof_types.h"

#include <sys/param.h>

enum { TYPE_NAME = 1, TYPE_UNIT, TYPE_FIELDS };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE };
enum { MAX_SAMPLE_TYPES = 64, LIKELY_DEPTH = 24 };

static const struct pprof_heap_type heap_types[] = {
    PPROF_GO_TYPES,
    /* What pprof and tcmalloc call the values of a heap sample. */
    {"objects", "count", FIELD_INUSE_OBJECTS},
    {"space", "bytes", FIELD_INUSE_BYTES},
    /* Pyroscope's client for .NET. */
    {"alloc_samples", "count", FIELD_ALLOC_OBJECTS},
    {"alloc_size", "bytes", FIELD_ALLOC_BYTES},
    /* Datadog's profilers. */
    {"alloc-samples", "count", FIELD_ALLOC_OBJECTS},
    {"alloc-space", "bytes", FIELD_ALLOC_BYTES},
    {"alloc-size", "bytes", FIELD_ALLOC_BYTES},
    {"inuse-objects", "count", FIELD_INUSE_OBJECTS},
    {"inuse-space", "bytes", FIELD_INUSE_BYTES},
    {"heap-space", "bytes", FIELD_INUSE_BYTES},
    {"heap-live-samples", "count", FIELD_INUSE_OBJECTS},
    {"heap-live-size", "bytes", FIELD_INUSE_BYTES},
};

struct pprof_reader {
    struct pprof_file file;
    enum field columns[MAX_SAMPLE_TYPES]; /* by sample type; FIELD_COUNT for one that is not kept */
    field_set fields;
    bool has_go_inuse, has_resident; /* among its types */
    bool differences;                /* the allocated values are those of some period */
    bool outlives_period;            /* a sample shows that they are, although nothing says so */
};

static void reader_deinit(struct pprof_reader *reader) {
    pprof_file_deinit(&reader->file);
}

static enum field field_of_type(struct bytes name, struct bytes unit) {
    for (size_t i = 0; i < COUNT_OF(heap_types); i++)
        if (bytes_are(name, heap_types[i].name) && bytes_are(unit, heap_types[i].unit))
            return heap_types[i].field;
    return FIELD_COUNT;
}

static bool read_types(struct pprof_reader *reader, struct decoded *out, struct err *err) {
    const struct pprof_file *file = &reader->file;
    SCOPED(buf_deinit) struct buf listing = {0};
    if (!file->sample_types.len)
        return err_at(err, ERR_TRUNCATED, 0, "the profile is cut off or is no pprof profile: it has no sample types");
    if (file->sample_types.len > MAX_SAMPLE_TYPES)
        return err_at(err, ERR_LIMIT, 0, "the profile has more sample types than the limit of %d", MAX_SAMPLE_TYPES);
    for (size_t i = 0; i < file->sample_types.len; i++) {
        struct cursor message = file->sample_types.at[i];
        uint64_t type[TYPE_FIELDS];
        struct bytes name, unit;
        if (!protobuf_numbers(message, type, COUNT_OF(type), err) ||
            !pprof_file_string(file, type[TYPE_NAME], message.pos, &name, err) ||
            !pprof_file_string(file, type[TYPE_UNIT], message.pos, &unit, err))
            return false;
        if (bytes_are(name, "censored_allocated_space"))
            return err_set(err, ERR_UNSUPPORTED,
                           "this is tcmalloc's lifetime profile, which tells neither what is in use nor what was "
                           "allocated in its time; send its heap or allocation profile");
        enum field field = field_of_type(name, unit);
        reader->columns[i] = reader->fields & FIELD_BIT(field) ? FIELD_COUNT : field;
        reader->fields |= FIELD_BIT(field) & FIELDS_ALL;
        reader->has_go_inuse |= bytes_are(name, "inuse_space");
        reader->has_resident |= bytes_are(name, "resident_space");
        buf_printf(&listing, "%s%.*s in %.*s", i ? ", " : "", (int)(uint8_t)name.len, name.data, (int)(uint8_t)unit.len,
                   unit.data);
    }
    if (!buf_ok(&listing, err))
        return false;
    out->is_other_kind = !reader->fields;
    return reader->fields ||
           err_set(err, ERR_UNSUPPORTED, "this is not a heap profile: it measures %s", (const char *)listing.data);
}

/* google/tcmalloc calls the values of its heap, peak and allocation profiles alike. An allocation profile has "objects"
 * for its default type. Only a heap profile has the type "resident_space", although the others hold that string too. */
static void read_tcmalloc_kind(struct pprof_reader *reader, struct decoded *out) {
    const struct pprof_file *file = &reader->file;
    if (reader->fields != FIELDS_INUSE || file->default_type >= file->strings.len)
        return;
    struct bytes preferred = file->strings.at[file->default_type];
    out->peak = bytes_are(preferred, "space") && file->drop_frames && !reader->has_resident &&
                pprof_file_has_string(file, "resident_space");
    if (!bytes_are(preferred, "objects") || !(file->duration_ns || file->drop_frames))
        return;
    for (size_t i = 0; i < file->sample_types.len; i++)
        if (reader->columns[i] != FIELD_COUNT)
            reader->columns[i] = reader->columns[i] == FIELD_INUSE_BYTES ? FIELD_ALLOC_BYTES : FIELD_ALLOC_OBJECTS;
    reader->fields = FIELDS_ALLOC;
    reader->differences = true;
}

static bool read_values(const struct pprof_reader *reader, struct cursor numbers,
                        uint64_t values[static FIELD_COUNT + 1], size_t *count, struct err *err) {
    for (; cursor_left(&numbers); ++*count) {
        size_t offset = numbers.pos;
        uint64_t value;
        if (!cursor_varint(&numbers, "a sample's value", &value, err))
            return false;
        enum field field = *count < reader->file.sample_types.len ? reader->columns[*count] : FIELD_COUNT;
        if (!(reader->fields & FIELD_BIT(field)))
            continue;
        /* Two estimates of one counter can differ the wrong way. */
        if (value > INT64_MAX && !reader->differences)
            return err_at(err, ERR_UNSUPPORTED, offset,
                          "a value is negative, so this is a comparison of two profiles; send the two themselves");
        values[field] = value > INT64_MAX ? 0 : value;
    }
    return true;
}

static bool read_sample(struct pprof_reader *reader, struct cursor message, struct profile *profile, struct err *err) {
    uint32_t stack[STACK_MAX_DEPTH];
    uint64_t values[FIELD_COUNT + 1] = {0};
    size_t offset = message.pos, depth = 0, count = 0;
    for (struct protobuf_field field; cursor_left(&message);) {
        if (!protobuf_next(&message, &field, err) ||
            (field.number == SAMPLE_LOCATION &&
             !pprof_file_read_stack(&reader->file, field.body, &profile->stacks, stack, &depth, err)) ||
            (field.number == SAMPLE_VALUE && !read_values(reader, field.body, values, &count, err)))
            return false;
    }
    if (count != reader->file.sample_types.len)
        return err_at(err, ERR_MALFORMED, offset, "a sample has %zu values for %zu sample types", count,
                      reader->file.sample_types.len);
    /* No more can be in use than was ever allocated. godeltaprof's profiles differ from Go's own in nothing else. */
    if (reader->fields & FIELD_BIT(FIELD_ALLOC_BYTES) && values[FIELD_INUSE_BYTES] > values[FIELD_ALLOC_BYTES])
        reader->outlives_period = true;
    bool empty = !(values[FIELD_ALLOC_OBJECTS] | values[FIELD_ALLOC_BYTES] | values[FIELD_INUSE_OBJECTS] |
                   values[FIELD_INUSE_BYTES]);
    return empty || profile_add(profile, (struct stack){stack, depth}, reader->fields, values, err);
}

static bool decode_pprof(const struct decode_input *input, struct decoded *out, struct err *err) {
    SCOPED(reader_deinit) struct pprof_reader reader = {.differences = input->envelope && input->envelope->differenced};
    const struct pprof_file *file = &reader.file;
    if (!pprof_file_init(&reader.file, input->bytes, err) || !read_types(&reader, out, err) ||
        !pprof_file_build_id(file, &out->build, err))
        return false;
    read_tcmalloc_kind(&reader, out);
    if (file->duration_ns && (reader.fields & FIELDS_ALLOC) && !reader.differences) {
        reader.differences = true;
        /* Go's ?seconds=N subtracts the in-use values too, and a change in them is no reading of the heap. */
        if (reader.has_go_inuse)
            reader.fields &= FIELDS_ALLOC;
    }
    out->source = SOURCE_PPROF;
    out->layout = layout_of(file->vdso, 0);
    if (file->time_ns > 0 && file->time_ns <= INT64_MAX)
        out->time_ms = (int64_t)(file->time_ns / NS_PER_MS);

    size_t frames = MIN(file->samples.len * LIKELY_DEPTH, input->bytes.len);
    if (!stack_table_reserve(&out->profile.stacks, file->samples.len, frames, err))
        return false;
    for (size_t i = 0; i < file->samples.len; i++)
        if (!read_sample(&reader, file->samples.at[i], &out->profile, err))
            return false;
    out->cumulative = (reader.fields & FIELDS_ALLOC) && !reader.differences && !reader.outlives_period;
    return profile_extend(&out->profile, reader.fields, err);
}

const struct decoder decoder_pprof = {
    .description = "pprof profile", .recognizes = pprof_file_recognizes, .decode = decode_pprof};
