#include "lib/decode/raw_dump.h"

#include "lib/base/exit_file.h"
#include "lib/base/pages.h"
#include "lib/base/parallel.h"
#include "lib/decode/layout.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

enum { SEGMENTS, MIBS, STACKS, SECTION_COUNT };
enum { MIB_BYTES = 144, HISTOGRAM_SIZE_AT = 132, WORD = 8 };
/* So many slots for each address that nearly every search ends at its first. A large table is kept fuller, as getting
 * its memory would take longer than the searches. */
enum { FIRST_SLOTS = 4096, SLOTS_PER_PC = 8, MANY_SLOTS = 65536, SLOTS_PER_PC_OF_MANY = 2 };

struct raw_reader {
    struct raw_dump *dump;
    uint64_t version;
    struct cursor sections[SECTION_COUNT];
    VEC(uint32_t) mib_ids, stack_ids; /* as long as they are small */
    bool small_distinct_mib_ids, small_stack_ids;
};

void raw_dump_deinit(struct raw_dump *dump) {
    if (!dump->is_part) {
        vec_deinit(&dump->mibs);
        vec_deinit(&dump->stacks);
        vec_deinit(&dump->segments);
    }
    free(dump->known);
    free(dump->known_locations);
}

static void reader_deinit(struct raw_reader *reader) {
    vec_deinit(&reader->mib_ids);
    vec_deinit(&reader->stack_ids);
}

/* Gives each section a cursor that ends where the next one starts, and steps `input` over the dump. */
static bool read_header(struct raw_reader *reader, struct cursor *input, uint64_t max_bytes, struct err *err) {
    static const char *const names[] = {"segment", "MIB", "stack"};
    size_t start = input->pos;
    struct raw_head head;
    if (!raw_read_head(input, max_bytes, &head, err))
        return false;
    if (head.size > input->len - start)
        return err_at(err, ERR_TRUNCATED, input->len,
                      "the dump is cut short: its header says %" PRIu64 " bytes, and %zu are there", head.size,
                      input->len - start);
    size_t end = start + head.size;
    struct exit_footer footer;
    if (exit_footer_read((struct bytes){input->base + start, head.size}, &footer))
        head.size = footer.first_dump_bytes;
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
    input->pos = end;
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

static bool read_segments(struct raw_reader *reader, struct err *err) {
    struct cursor *section = &reader->sections[SEGMENTS];
    uint64_t count;
    if (!cursor_count(section, "the segment count", RAW_SEGMENT_BYTES, &count, err))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        struct raw_segment segment;
        if (!raw_read_segment(section, &segment, err))
            return false;
        if (i == 0)
            reader->dump->build = segment.build_id;
        if (i == 1) /* the loader lists the vDSO right after the program */
            reader->dump->layout = layout_of(segment.start, 0);
        if (!vec_push(&reader->dump->segments, segment))
            return err_nomem(err);
    }
    if (count)
        qsort(reader->dump->segments.at, count, sizeof *reader->dump->segments.at, compare_segments);
    return check_section_end(section, "segments", err);
}

/* Each entry's place depends on the one before, so without this every entry waits for memory. Unless it is inlined,
 * gcc drops the calls as having no effect. */
__attribute__((always_inline)) static inline void read_ahead(const struct raw_dump *dump, const uint8_t *entry) {
    enum { LINE_BYTES = 64, LINES = 4, DISTANCE_BYTES = 4096 };
    if (dump->end - entry < 2 * DISTANCE_BYTES)
        return;
#pragma GCC unroll 4
    for (size_t line = 0; line < LINES; line++)
        __builtin_prefetch(entry + DISTANCE_BYTES + (line * LINE_BYTES));
}

/* An entry's id stands before what `mibs` and `stacks` point at. */
static uint64_t id_of(const uint8_t *entry) {
    return load_u64le(entry - WORD);
}

static bool read_mibs(struct raw_reader *reader, struct err *err) {
    struct raw_dump *dump = reader->dump;
    struct cursor section = reader->sections[MIBS];
    size_t entry_bytes = WORD + (reader->version == 3 ? MIB_BYTES_V3 : MIB_BYTES);
    uint64_t cell_bytes = reader->version == 4 ? 8 : 2;
    uint64_t count;
    if (!cursor_count(&section, "the MIB count", entry_bytes, &count, err))
        return false;
    SCOPED(free_scoped) uint64_t *seen = calloc(count + 1, sizeof *seen);
    if (!seen || !vec_reserve(&dump->mibs, count) || !vec_reserve(&reader->mib_ids, count))
        return err_nomem(err);
    bool distinct = true;
    for (uint64_t i = 0; i < count; i++) {
        const uint8_t *entry, *histogram;
        if (!cursor_take(&section, "a MIB", entry_bytes, &entry, err))
            return false;
        uint64_t cells = reader->version == 3 ? 0 : load_u32le(entry + WORD + HISTOGRAM_SIZE_AT);
        if (cells && !cursor_take(&section, "a MIB's histogram", cells * cell_bytes, &histogram, err))
            return false;
        read_ahead(dump, entry);
        uint64_t id = load_u64le(entry), bit = UINT64_C(1) << (id % 64);
        distinct = distinct && id <= UINT32_MAX && id / 64 <= count && !(seen[id / 64] & bit);
        if (distinct)
            seen[id / 64] |= bit;
        reader->mib_ids.at[i] = (uint32_t)id;
        dump->mibs.at[i] = entry + WORD;
    }
    dump->mibs.len = count;
    reader->small_distinct_mib_ids = distinct;
    return check_section_end(&section, "MIBs", err);
}

static bool read_stacks(struct raw_reader *reader, struct err *err) {
    struct raw_dump *dump = reader->dump;
    struct cursor section = reader->sections[STACKS];
    uint64_t count;
    if (!cursor_count(&section, "the stack count", 2 * WORD, &count, err))
        return false;
    if (!vec_reserve(&dump->stacks, count) || !vec_reserve(&reader->stack_ids, count))
        return err_nomem(err);
    dump->addresses = (cursor_left(&section) / WORD) - (2 * count);
    bool small = true;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t id, depth;
        const uint8_t *pcs;
        if (!cursor_u64le(&section, "a stack's id", &id, err) ||
            !cursor_u64le(&section, "a stack's depth", &depth, err))
            return false;
        if (depth > cursor_left(&section) / WORD)
            return err_at(err, ERR_TRUNCATED, section.pos - WORD,
                          "a stack's depth, %" PRIu64 ", is more than its section holds", depth);
        if (!cursor_take(&section, "a stack", depth * WORD, &pcs, err))
            return false;
        read_ahead(dump, pcs);
        small &= id <= UINT32_MAX;
        reader->stack_ids.at[i] = (uint32_t)id;
        dump->stacks.at[i] = pcs - WORD;
    }
    dump->stacks.len = count;
    reader->small_stack_ids = small;
    return check_section_end(&section, "stacks", err);
}

static bool read_section(void *reader, size_t worker, size_t task, struct err *err) {
    (void)worker;
    return (task == 0 ? read_mibs : read_stacks)(reader, err);
}

/* As the runtime writes it: the same small ids in both sections, in one order, each once. */
static bool ids_are_in_step(const struct raw_reader *reader) {
    size_t count = reader->dump->mibs.len;
    return reader->small_distinct_mib_ids && reader->small_stack_ids && count == reader->dump->stacks.len &&
           (count == 0 || memcmp(reader->mib_ids.at, reader->stack_ids.at, count * sizeof *reader->mib_ids.at) == 0);
}

static bool same_stack(const uint8_t *a, const uint8_t *b) {
    return load_u64le(a) == load_u64le(b) && memcmp(a + WORD, b + WORD, load_u64le(a) * WORD) == 0;
}

/* Finds each MIB's stack by its id. */
static bool match_ids(struct raw_reader *reader, struct err *err) {
    struct raw_dump *dump = reader->dump;
    const uint8_t *base = reader->sections[MIBS].base;
    SCOPED(key_set_deinit) struct key_set ids = {0};
    SCOPED(free_scoped) const uint8_t **distinct = dump->stacks.at;
    size_t count = dump->stacks.len;
    dump->stacks = (typeof(dump->stacks)){0};
    for (size_t i = 0; i < count; i++) {
        const uint8_t *stack = distinct[i];
        size_t known = ids.keys.len;
        uint32_t at;
        if (!key_set_add(&ids, id_of(stack), &at, err))
            return false;
        if (at == known)
            distinct[at] = stack;
        else if (!same_stack(distinct[at], stack))
            return err_at(err, ERR_MALFORMED, (uint64_t)(stack - base) - WORD,
                          "two different stacks have the id %" PRIu64, id_of(stack));
    }
    for (size_t i = 0; i < dump->mibs.len; i++) {
        const uint8_t *mib = dump->mibs.at[i];
        uint32_t at = key_set_find(&ids, id_of(mib));
        if (at == ID_NONE)
            return err_at(err, ERR_MALFORMED, (uint64_t)(mib - base) - WORD,
                          "a MIB has the stack id %" PRIu64 ", which no stack has", id_of(mib));
        if (!vec_push(&dump->stacks, distinct[at]))
            return err_nomem(err);
    }
    return true;
}

static inline size_t home_slot(uint64_t pc, size_t mask) {
    return ((pc * 0x9e3779b97f4a7c15U) >> 32) & mask;
}

/* The address's slot, or the free one where it belongs. */
static size_t find_slot(const struct known_pc *known, size_t mask, uint64_t pc) {
    size_t slot = home_slot(pc, mask);
    while (known[slot].pc != pc && known[slot].location_hash)
        slot = (slot + 1) & mask;
    return slot;
}

static bool resize_known(struct raw_dump *dump, size_t slots, struct err *err) {
    SCOPED(free_scoped) struct known_pc *known = pages_for_table(slots, sizeof *known);
    SCOPED(free_scoped) uint32_t *locations = malloc(slots * sizeof *locations);
    if (!known || !locations)
        return err_nomem(err);
    known[home_slot(0, slots - 1)].pc = 1; /* so that no free slot seems to hold an address whose home it is */
    for (size_t old = 0; dump->known && old <= dump->known_mask; old++) {
        if (!dump->known[old].location_hash)
            continue;
        size_t slot = find_slot(known, slots - 1, dump->known[old].pc);
        known[slot] = dump->known[old];
        locations[slot] = dump->known_locations[old];
    }
    free(dump->known);
    free(dump->known_locations);
    dump->known = known;
    dump->known_locations = locations;
    dump->known_mask = slots - 1;
    known = NULL;
    locations = NULL;
    return true;
}

bool raw_dump_init(struct raw_dump *dump, struct cursor *input, uint64_t max_bytes, struct stack_table *table,
                   struct err *err) {
    SCOPED(reader_deinit) struct raw_reader reader = {.dump = dump};
    dump->table = table;
    dump->end = input->base + input->len;
    return read_header(&reader, input, max_bytes, err) && read_segments(&reader, err) &&
           parallel_run(2, read_section, &reader, err) && (ids_are_in_step(&reader) || match_ids(&reader, err)) &&
           resize_known(dump, FIRST_SLOTS, err);
}

bool raw_dump_init_part(struct raw_dump *part, const struct raw_dump *whole, struct stack_table *table,
                        struct err *err) {
    *part = (struct raw_dump){.mibs = whole->mibs,
                              .stacks = whole->stacks,
                              .end = whole->end,
                              .table = table,
                              .segments = whole->segments,
                              .is_part = true};
    return resize_known(part, FIRST_SLOTS, err);
}

static const struct raw_segment *find_segment(const struct raw_dump *dump, uint64_t pc) {
    const struct raw_segment *segment = vec_floor(&dump->segments, pc);
    return segment && pc <= segment->end ? segment : NULL;
}

static bool add_location(struct raw_dump *dump, uint64_t pc, uint32_t *id, struct err *err) {
    struct stack_table *table = dump->table;
    const struct raw_segment *segment = find_segment(dump, pc);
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

static bool learn_pc(struct raw_dump *dump, uint64_t pc, size_t *slot, struct err *err) {
    size_t slots = dump->known_mask + 1, most = slots / (slots < MANY_SLOTS ? SLOTS_PER_PC : SLOTS_PER_PC_OF_MANY);
    uint32_t location;
    if (!add_location(dump, pc, &location, err) || (++dump->known_count > most && !resize_known(dump, 2 * slots, err)))
        return false;
    *slot = find_slot(dump->known, dump->known_mask, pc);
    dump->known[*slot] = (struct known_pc){pc, htole64(dump->table->location_hashes.at[location])};
    dump->known_locations[*slot] = location;
    return true;
}

/* The innermost loop of ingest. It stops at an address that is not in its home slot. */
static inline size_t take_from_homes(const struct raw_dump *dump, const uint8_t *pcs, size_t at, size_t depth,
                                     uint64_t *out) {
    const struct known_pc *known = dump->known;
    for (size_t mask = dump->known_mask; at < depth; at++) {
        uint64_t pc = load_u64le(pcs + (at * WORD));
        const struct known_pc *home = &known[home_slot(pc, mask)];
        if (__builtin_expect(home->pc != pc, false))
            break;
        out[at] = home->location_hash;
    }
    return at;
}

static inline bool hash_locations(struct raw_dump *dump, const uint8_t *pcs, size_t depth, uint64_t *out,
                                  struct err *err) {
    for (size_t at = 0; (at = take_from_homes(dump, pcs, at, depth, out)) < depth; at++) {
        uint64_t pc = load_u64le(pcs + (at * WORD));
        size_t slot = find_slot(dump->known, dump->known_mask, pc);
        if (!dump->known[slot].location_hash && !learn_pc(dump, pc, &slot, err))
            return false;
        out[at] = dump->known[slot].location_hash;
    }
    return true;
}

static bool learn_cut(struct raw_dump *dump, struct err *err) {
    dump->has_cut = true;
    return stack_table_add_stand_in(dump->table, STACK_CUT_NAME, &dump->cut_location, err);
}

bool raw_dump_join_part(struct raw_dump *whole, const struct raw_dump *part, struct err *err) {
    for (const struct known_pc *known = part->known; known <= part->known + part->known_mask; known++) {
        uint64_t pc = htole64(known->pc), hash;
        if (known->location_hash && !hash_locations(whole, (const uint8_t *)&pc, 1, &hash, err))
            return false;
    }
    return !part->has_cut || learn_cut(whole, err);
}

/* Puts the stand-in for the frames that are cut off in the last place. */
static bool mark_cut(struct raw_dump *dump, uint64_t hashes[static STACK_MAX_DEPTH], struct err *err) {
    if (!learn_cut(dump, err))
        return false;
    hashes[STACK_MAX_DEPTH - 1] = htole64(dump->table->location_hashes.at[dump->cut_location]);
    return true;
}

/* A stack is hashed one turn late, since wide loads would wait for the narrow stores just before them. */
bool raw_dump_hash_stacks(struct raw_dump *dump, size_t first, size_t count, struct hash128 *out, struct err *err) {
    uint64_t hashes[2][STACK_MAX_DEPTH];
    hashes[0][0] = hashes[1][0] = 0;
    for (size_t i = 0, depth = 0; i <= count; i++) {
        size_t depth_before = depth;
        if (i < count) {
            const uint8_t *stack = dump->stacks.at[first + i];
            depth = MIN(load_u64le(stack), STACK_MAX_DEPTH);
            read_ahead(dump, stack);
            if (!hash_locations(dump, stack + WORD, depth, hashes[i % 2], err) ||
                (load_u64le(stack) > depth && !mark_cut(dump, hashes[i % 2], err)))
                return false;
        }
        if (i > 0)
            out[i - 1] = hash128(hashes[(i - 1) % 2], depth_before * WORD);
    }
    return true;
}

void raw_dump_locations(const struct raw_dump *dump, size_t row, uint32_t *out) {
    const uint8_t *stack = dump->stacks.at[row];
    const struct known_pc *known = dump->known;
    const uint32_t *locations = dump->known_locations;
    read_ahead(dump, stack);
    for (size_t i = 0, depth = raw_dump_depth(dump, row), mask = dump->known_mask; i < depth; i++)
        out[i] = locations[find_slot(known, mask, load_u64le(stack + WORD + (i * WORD)))];
    if (load_u64le(stack) > STACK_MAX_DEPTH)
        out[STACK_MAX_DEPTH - 1] = dump->cut_location;
}

bool raw_dump_add_stack(struct raw_dump *dump, size_t row, struct hash128 hash, uint32_t *id, struct err *err) {
    size_t known = stack_table_count(dump->table);
    if (!stack_table_add_blank(dump->table, raw_dump_depth(dump, row), hash, id, err))
        return false;
    if (*id == known)
        raw_dump_locations(dump, row, stack_table_room(dump->table, known));
    return true;
}
