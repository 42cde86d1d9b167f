/* Raw MemProf dumps, versions 3 to 5: a header, then sections of segments, of statistics (MIBs) and of stacks. */
#include "lib/decode/decode.h"
#include "lib/decode/raw_memprof.h"

#include <inttypes.h>
#include <sys/param.h>

enum { SEGMENTS, MIBS, STACKS, SECTION_COUNT };
enum { MIB_BYTES_V3 = 132, MIB_BYTES = 144, HISTOGRAM_SIZE_AT = 132, WORD = 8 };
enum { BATCH = 16 };

/* Where a MIB holds a field. */
struct mib_field {
    enum field field;
    uint8_t offset, bytes;
};

static const struct mib_field total_fields[] = {
    {FIELD_ALLOC_OBJECTS, 0, 4},
    {FIELD_ACCESSES, 4, 8},
    {FIELD_MIN_ACCESSES, 12, 8},
    {FIELD_MAX_ACCESSES, 20, 8},
    {FIELD_ALLOC_BYTES, 28, 8},
    {FIELD_MIN_SIZE, 36, 4},
    {FIELD_MAX_SIZE, 40, 4},
    {FIELD_LIFETIME_MS, 52, 8},
    {FIELD_MIN_LIFETIME_MS, 60, 4},
    {FIELD_MAX_LIFETIME_MS, 64, 4},
    {FIELD_DENSITY, 100, 8},
    {FIELD_MIN_DENSITY, 108, 4},
    {FIELD_MAX_DENSITY, 112, 4},
    {FIELD_LIFETIME_DENSITY, 116, 8},
    {FIELD_MIN_LIFETIME_DENSITY, 124, 4},
    {FIELD_MAX_LIFETIME_DENSITY, 128, 4},
};

/* The second dump of a pair holds exactly the live objects. */
static const struct mib_field live_fields[] = {{FIELD_INUSE_OBJECTS, 0, 4}, {FIELD_INUSE_BYTES, 28, 8}};

/* An entry of the stack section. */
struct raw_stack {
    uint64_t id;
    const uint8_t *pcs;
    size_t depth;
};

struct mib {
    uint64_t id;
    const uint8_t *fields;
    uint32_t stack; /* into the raw stacks */
    uint32_t row;   /* in the profile */
};

/* A dump has millions of addresses but few distinct ones, so this cache answers nearly all of them. */
enum { RECENT_MAX_BITS = 16 };
struct recent_pc {
    uint64_t pc;
    uint32_t location_plus_one;
};

struct reader {
    struct profile *profile;
    uint64_t version;
    struct cursor sections[SECTION_COUNT];
    VEC(struct raw_segment) segments; /* by start */
    VEC(struct raw_stack) stacks;
    VEC(struct mib) mibs;
    struct recent_pc *recent;
    unsigned recent_bits;
};

static void reader_deinit(struct reader *reader) {
    vec_deinit(&reader->segments);
    vec_deinit(&reader->stacks);
    vec_deinit(&reader->mibs);
    free(reader->recent);
}

/* Gives each section a cursor that ends where the next one starts, and steps `input` over the dump. */
static bool read_header(struct reader *reader, struct cursor *input, uint64_t max_bytes, struct err *err) {
    static const char *const names[] = {"segment", "MIB", "stack"};
    size_t start = input->pos;
    struct raw_head head;
    if (!raw_read_head(input, max_bytes, &head, err))
        return false;
    if (head.size > input->len - start)
        return err_at(err, ERR_TRUNCATED, input->len,
                      "the dump is cut short: its header says %" PRIu64 " bytes, and %zu are there", head.size,
                      input->len - start);
    uint64_t least = RAW_HEADER_BYTES;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        uint64_t offset;
        if (!cursor_u64le(input, "section offset", &offset, err))
            return false;
        if (offset < least || offset > head.size - WORD)
            return err_at(err, ERR_MALFORMED, input->pos - WORD,
                          "the %s section's offset, %" PRIu64 ", is out of order or outside the dump's %" PRIu64
                          " bytes",
                          names[i], offset, head.size);
        reader->sections[i] = (struct cursor){.base = input->base, .len = start + head.size, .pos = start + offset};
        if (i > 0)
            reader->sections[i - 1].len = start + offset;
        least = offset + WORD;
    }
    reader->version = head.version;
    input->pos = start + head.size;
    return true;
}

/* A count that is too small would lose entries without a word. */
static bool check_section_end(const struct cursor *section, const char *entries, struct err *err) {
    if (cursor_left(section) > WORD)
        return err_at(err, ERR_MALFORMED, section->pos, "%zu bytes follow the last of the counted %s",
                      cursor_left(section), entries);
    return true;
}

static int compare_segments(const void *a, const void *b) {
    const struct raw_segment *left = a, *right = b;
    return (left->start > right->start) - (left->start < right->start);
}

static bool read_segments(struct reader *reader, struct build_id *main_build, struct err *err) {
    struct cursor *section = &reader->sections[SEGMENTS];
    uint64_t count;
    if (!cursor_count(section, "the segment count", RAW_SEGMENT_BYTES, &count, err))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        struct raw_segment segment;
        if (!raw_read_segment(section, &segment, err))
            return false;
        if (i == 0)
            *main_build = segment.build_id;
        if (!vec_push(&reader->segments, segment))
            return err_nomem(err);
    }
    if (count)
        qsort(reader->segments.at, count, sizeof *reader->segments.at, compare_segments);
    return check_section_end(section, "segments", err);
}

static const struct raw_segment *find_segment(const struct reader *reader, uint64_t pc) {
    size_t low = 0, high = reader->segments.len;
    while (low < high) {
        size_t middle = low + ((high - low) / 2);
        if (reader->segments.at[middle].start <= pc)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && pc <= reader->segments.at[low - 1].end ? &reader->segments.at[low - 1] : NULL;
}

static bool add_location(struct reader *reader, uint64_t pc, uint32_t *id, struct err *err) {
    struct stack_table *table = &reader->profile->stacks;
    const struct raw_segment *segment = find_segment(reader, pc);
    struct location location = {.kind = LOCATION_ADDRESS, .address = segment ? pc - segment->bias : pc};
    /* A dump has no paths. Without a build id, only its extent tells a file from the others in every process. */
    char path[80] = "";
    if (!segment)
        snprintf(path, sizeof path, "[unmapped]");
    else if (segment->build_id.len == 0)
        snprintf(path, sizeof path, "[no build id, code 0x%" PRIx64 "-0x%" PRIx64 "]", segment->start - segment->bias,
                 segment->end - segment->bias);
    return stack_table_add_module(table, segment ? &segment->build_id : NULL, path, &location.module, err) &&
           stack_table_add_location(table, &location, id, err);
}

static bool read_locations(struct reader *reader, const uint8_t *pcs, size_t depth, uint32_t *out, struct err *err) {
    struct recent_pc *cache = reader->recent;
    unsigned shift = 64 - reader->recent_bits;
    for (size_t i = 0; i < depth; i++) {
        uint64_t pc = load_u64le(pcs + (i * WORD));
        struct recent_pc *recent = &cache[(pc * 0x9e3779b97f4a7c15U) >> shift];
        if (recent->pc != pc || !recent->location_plus_one) {
            uint32_t location;
            if (!add_location(reader, pc, &location, err))
                return false;
            *recent = (struct recent_pc){pc, location + 1};
        }
        out[i] = recent->location_plus_one - 1;
    }
    return true;
}

/* Each entry's place depends on the one before, so without this every entry waits for memory. */
static void read_ahead(const struct cursor *section) {
    enum { LINE_BYTES = 64, LINES = 4, DISTANCE_BYTES = 4096 };
    for (size_t line = 0; line < LINES && cursor_left(section) > 2 * DISTANCE_BYTES; line++)
        __builtin_prefetch(section->base + section->pos + DISTANCE_BYTES + (line * LINE_BYTES));
}

static bool read_stack(struct reader *reader, struct err *err) {
    struct cursor *section = &reader->sections[STACKS];
    uint64_t id, depth;
    const uint8_t *pcs;
    if (!cursor_u64le(section, "a stack's id", &id, err) || !cursor_u64le(section, "a stack's depth", &depth, err))
        return false;
    if (depth > STACK_MAX_DEPTH)
        return err_at(err, ERR_LIMIT, section->pos - WORD, "a stack's depth, %" PRIu64 ", is past the limit of %d",
                      depth, STACK_MAX_DEPTH);
    if (!cursor_take(section, "a stack", depth * WORD, &pcs, err))
        return false;
    read_ahead(section);
    reader->stacks.at[reader->stacks.len++] = (struct raw_stack){id, pcs, depth};
    return true;
}

static bool read_stacks(struct reader *reader, struct err *err) {
    struct cursor *section = &reader->sections[STACKS];
    uint64_t count;
    if (!cursor_count(section, "the stack count", 2 * WORD, &count, err))
        return false;
    size_t addresses = (cursor_left(section) / WORD) - (2 * count);
    for (reader->recent_bits = 1; reader->recent_bits < RECENT_MAX_BITS && addresses >> reader->recent_bits;)
        reader->recent_bits++;
    reader->recent = calloc((size_t)1 << reader->recent_bits, sizeof *reader->recent);
    if (!reader->recent || !vec_reserve(&reader->stacks, count) ||
        !stack_table_reserve(&reader->profile->stacks, count, addresses, err))
        return err_nomem(err);
    for (uint64_t i = 0; i < count; i++)
        if (!read_stack(reader, err))
            return false;
    return check_section_end(section, "stacks", err);
}

static bool read_mibs(struct reader *reader, struct err *err) {
    struct cursor *section = &reader->sections[MIBS];
    size_t entry_bytes = WORD + (reader->version == 3 ? MIB_BYTES_V3 : MIB_BYTES);
    uint64_t cell_bytes = reader->version == 4 ? 8 : 2;
    uint64_t count;
    if (!cursor_count(section, "the MIB count", entry_bytes, &count, err))
        return false;
    if (!vec_reserve(&reader->mibs, count))
        return err_nomem(err);
    for (uint64_t i = 0; i < count; i++) {
        const uint8_t *entry, *histogram;
        if (!cursor_take(section, "a MIB", entry_bytes, &entry, err))
            return false;
        uint64_t cells = reader->version == 3 ? 0 : load_u32le(entry + WORD + HISTOGRAM_SIZE_AT);
        if (!cursor_take(section, "a MIB's histogram", cells * cell_bytes, &histogram, err))
            return false;
        read_ahead(section);
        reader->mibs.at[reader->mibs.len++] =
            (struct mib){.id = load_u64le(entry), .fields = entry + WORD, .stack = (uint32_t)i};
    }
    return check_section_end(section, "MIBs", err);
}

/* Whether the dump is as the runtime writes it: the same small ids in both sections, in one order, and each once. */
static bool ids_are_parallel(const struct reader *reader) {
    size_t count = reader->mibs.len;
    SCOPED(free_scoped) uint64_t *seen = calloc(count + 1, sizeof *seen);
    if (!seen || count != reader->stacks.len)
        return false;
    for (size_t i = 0; i < count; i++) {
        uint64_t id = reader->mibs.at[i].id, bit = UINT64_C(1) << (id % 64);
        if (id != reader->stacks.at[i].id || id / 64 > count || (seen[id / 64] & bit))
            return false;
        seen[id / 64] |= bit;
    }
    return true;
}

/* Finds each MIB's stack by its id, and leaves each stack once in reader->stacks. */
static bool match_ids(struct reader *reader, struct err *err) {
    const uint8_t *base = reader->sections[MIBS].base;
    SCOPED(key_set_deinit) struct key_set ids = {0};
    for (size_t i = 0; i < reader->stacks.len; i++) {
        struct raw_stack stack = reader->stacks.at[i];
        size_t known = ids.keys.len;
        uint32_t at;
        if (!key_set_add(&ids, stack.id, &at, err))
            return false;
        struct raw_stack *first = &reader->stacks.at[at];
        if (at == known)
            *first = stack;
        else if (first->depth != stack.depth || memcmp(first->pcs, stack.pcs, stack.depth * WORD) != 0)
            return err_at(err, ERR_MALFORMED, (uint64_t)(stack.pcs - base) - (2 * WORD),
                          "two different stacks have the id %" PRIu64, stack.id);
    }
    for (size_t i = 0; i < reader->mibs.len; i++) {
        struct mib *mib = &reader->mibs.at[i];
        mib->stack = key_set_find(&ids, mib->id);
        if (mib->stack == ID_NONE)
            return err_at(err, ERR_MALFORMED, (uint64_t)(mib->fields - base) - WORD,
                          "a MIB has the stack id %" PRIu64 ", which no stack has", mib->id);
    }
    return true;
}

/* Hashes a few stacks before it looks any up, so that their cache misses overlap. */
static bool intern_batch(struct reader *reader, struct mib *mibs, size_t count, struct err *err) {
    struct stack_table *table = &reader->profile->stacks;
    uint32_t locations[BATCH * STACK_MAX_DEPTH], *next = locations;
    struct stack stacks[BATCH];
    struct hash128 hashes[BATCH];
    for (size_t i = 0; i < count; i++) {
        const struct raw_stack *raw = &reader->stacks.at[mibs[i].stack];
        if (!read_locations(reader, raw->pcs, raw->depth, next, err))
            return false;
        stacks[i] = (struct stack){next, raw->depth};
        next += raw->depth;
        hashes[i] = stack_table_hash(table, stacks[i]);
        id_index_prefetch(&table->stack_index, hashes[i].low);
    }
    for (size_t i = 0; i < count; i++)
        if (!stack_table_add_hashed(table, stacks[i], hashes[i], &mibs[i].row, err))
            return false;
    return true;
}

static bool intern_stacks(struct reader *reader, struct err *err) {
    if (!ids_are_parallel(reader) && !match_ids(reader, err))
        return false;
    for (size_t i = 0; i < reader->mibs.len; i += BATCH)
        if (!intern_batch(reader, reader->mibs.at + i, MIN(BATCH, reader->mibs.len - i), err))
            return false;
    return true;
}

/* Inlined, so that the loop over a constant table unrolls into plain loads and stores. */
__attribute__((always_inline)) static inline void add_values(struct reader *reader, const struct mib_field *fields,
                                                             size_t count) {
    for (size_t i = 0; i < reader->mibs.len; i++) {
        struct mib mib = reader->mibs.at[i];
#pragma GCC unroll 16
        for (size_t k = 0; k < count; k++) {
            const uint8_t *at = mib.fields + fields[k].offset;
            uint64_t *cell = &reader->profile->columns[fields[k].field][mib.row];
            *cell = field_combine(fields[k].field, *cell, fields[k].bytes == 4 ? load_u32le(at) : load_u64le(at));
        }
    }
}

static bool read_dump(struct cursor *input, uint64_t max_bytes, bool live, struct decoded *out, struct err *err) {
    SCOPED(reader_deinit) struct reader reader = {.profile = &out->profile};
    if (!read_header(&reader, input, max_bytes, err) || !read_segments(&reader, &out->build, err) ||
        !read_stacks(&reader, err) || !read_mibs(&reader, err) || !intern_stacks(&reader, err) ||
        !profile_extend(&out->profile, live ? FIELDS_INUSE : FIELDS_MEMPROF, err))
        return false;
    if (live)
        add_values(&reader, live_fields, COUNT_OF(live_fields));
    else
        add_values(&reader, total_fields, COUNT_OF(total_fields));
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
