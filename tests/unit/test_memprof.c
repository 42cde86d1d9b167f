#include "lib/base/buf.h"
#include "lib/base/radix_sort.h"
#include "lib/memprof/from_profile.h"
#include "lib/memprof/preview.h"
#include "lib/memprof/stable.h"
#include "lib/memprof/subset.h"
#include "lib/memprof/to_profile.h"
#include "tests/unit/support/check.h"

#include <math.h>

enum { SEEDS = 300, SITES = 40, DEPTH = 4, FUNCTIONS = 3, MAX_BYTES = 1 << 20 };

/* Few functions and places, so that many sites differ only in inline flags and in the high bits of line offsets. */
struct site {
    struct memprof_frame frames[DEPTH];
    size_t depth;
    uint64_t size;
};

static void make_sites(struct site sites[static SITES], uint64_t seed) {
    for (struct site *site = sites; site < sites + SITES; site++) {
        *site = (struct site){.depth = 1 + random_below(&seed, DEPTH), .size = random_below(&seed, 1 << 20)};
        for (size_t i = 0; i < site->depth; i++)
            site->frames[i] = (struct memprof_frame){.guid = 1 + random_below(&seed, FUNCTIONS),
                                                     .line_offset = (uint32_t)random_below(&seed, 2) << 16,
                                                     .inlined = random_below(&seed, 2)};
    }
}

static void add_to_profile(struct profile *profile, const struct site *site) {
    struct err err;
    uint32_t ids[DEPTH];
    for (size_t i = 0; i < site->depth; i++) {
        const struct memprof_frame *frame = &site->frames[i];
        struct location location = {LOCATION_FRAME, ID_NONE, frame->guid, .line = frame->line_offset,
                                    .inlined = frame->inlined};
        assert_ok(stack_table_add_location(&profile->stacks, &location, &ids[i], &err));
    }
    const uint64_t values[FIELD_COUNT] = {[FIELD_ALLOC_OBJECTS] = 1, [FIELD_ALLOC_BYTES] = site->size};
    assert_ok(profile_add(profile, (struct stack){ids, site->depth}, FIELDS_CLANG, values, &err));
}

/* Adds the sites in steps of `stride`, which is prime to their number. */
static void export_sites(const struct site *sites, size_t stride, struct memprof *out) {
    struct err err;
    SCOPED(profile_deinit) struct profile profile = {0};
    struct memprof_tally tally;
    for (size_t i = 0; i < SITES; i++)
        add_to_profile(&profile, &sites[i * stride % SITES]);
    assert_ok(memprof_from_profile(&profile, NULL, SCHEMA_CLANG, out, &tally, &err));
}

static struct buf file_of(const struct memprof *memprof) {
    struct err err;
    char *data;
    size_t len;
    FILE *stream = open_memstream(&data, &len);
    assert_ok(indexed_write(memprof, INDEXED_CALLEE_VERSION, memprof->schema, stream, &err));
    assert_int_equal(fclose(stream), 0);
    return (struct buf){.data = (uint8_t *)data, .len = len};
}

static void assert_same_file(const struct memprof *a, const struct memprof *b) {
    SCOPED(buf_deinit) struct buf first = file_of(a), second = file_of(b);
    assert_int_equal(first.len, second.len);
    assert_memory_equal(first.data, second.data, first.len);
}

static bool is_context_of(const struct memprof *memprof, struct memprof_stack_id stack, const struct site *site) {
    bool same = memprof->stacks.at[stack.index].depth == site->depth;
    for (size_t i = 0; same && i < site->depth; i++, stack = memprof_callers(memprof, stack))
        same = memprof_leaf(memprof, stack)->guid == site->frames[i].guid &&
               memprof_leaf(memprof, stack)->line_offset == 0;
    return same;
}

static bool is_holder(const struct site *site, uint64_t guid) {
    for (size_t i = 0; i < site->depth && (i == 0 || site->frames[i - 1].inlined); i++)
        if (site->frames[i].guid == guid)
            return true;
    return false;
}

static void sums_go_once_to_every_record_that_held_a_part(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct site sites[SITES];
        SCOPED(memprof_deinit) struct memprof memprof = {0}, shuffled = {0};
        make_sites(sites, seed);
        export_sites(sites, 1, &memprof);
        export_sites(sites, 7, &shuffled);
        assert_same_file(&memprof, &shuffled);
        size_t listed[SITES][FUNCTIONS + 1] = {0};
        for (size_t i = 0; i < memprof.allocs.len; i++) {
            const struct memprof_alloc_site *found = &memprof.allocs.at[i];
            uint64_t guid = memprof.records.at[found->record].guid, size = 0;
            bool held = false;
            for (size_t k = 0; k < SITES; k++) {
                if (is_context_of(&memprof, found->stack, &sites[k])) {
                    size += sites[k].size;
                    held |= is_holder(&sites[k], guid);
                    listed[k][guid]++;
                }
            }
            assert_true(held);
            assert_int_equal(memprof_value(&memprof, found->info, TAG_TOTAL_SIZE), size);
        }
        for (size_t k = 0; k < SITES; k++)
            for (uint64_t guid = 1; guid <= FUNCTIONS; guid++)
                assert_in_range(listed[k][guid], is_holder(&sites[k], guid), 1);
    }
}

static void import_and_export(const struct memprof *memprof, struct memprof *out) {
    struct err err;
    SCOPED(buf_deinit) struct buf file = file_of(memprof);
    SCOPED(memprof_deinit) struct memprof read = {0};
    SCOPED(profile_deinit) struct profile profile = {0};
    struct indexed_facts facts;
    struct memprof_tally tally;
    assert_ok(indexed_read(buf_bytes(&file), &read, &facts, &err));
    assert_ok(memprof_to_profile(&read, MAX_BYTES, &profile, &err));
    assert_ok(memprof_from_profile(&profile, NULL, memprof->schema, out, &tally, &err));
}

static void a_subset_is_its_records_alone_and_survives_an_import(void **state) {
    (void)state;
    struct err err;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct site sites[SITES];
        SCOPED(memprof_deinit) struct memprof whole = {0}, two = {0}, one = {0}, again = {0}, all = {0}, back = {0};
        make_sites(sites, seed);
        export_sites(sites, 1, &whole);
        assert_ok(memprof_add_call_site(&whole, 1, whole.allocs.at[0].stack, (uint64_t[]){9, 8}, 2, &err));
        assert_ok(memprof_sort(&whole, &err));
        assert_ok(memprof_subset(&whole, (uint64_t[]){3, 77, 1, 2}, 4, &all, &err));
        assert_ok(memprof_subset(&whole, (uint64_t[]){3, 2}, 2, &two, &err));
        assert_ok(memprof_subset(&whole, (uint64_t[]){2}, 1, &one, &err));
        assert_ok(memprof_subset(&two, (uint64_t[]){2}, 1, &again, &err));
        assert_same_file(&whole, &all);
        assert_same_file(&one, &again);
        assert_int_equal(one.allocs.len, whole.records.at[1].alloc_count);
        import_and_export(&two, &back);
        assert_same_file(&two, &back);
    }
}

/* One record, 5, with one site whose stack is `depth` times the same frame. */
static void make_small(struct memprof *out, size_t depth, const struct memprof_info *values) {
    struct err err;
    struct memprof_frame_id frame;
    struct memprof_stack_id stack = MEMPROF_NO_CALLERS;
    struct memprof_info_id info;
    uint32_t record;
    assert_ok(memprof_add_frame(out, &(struct memprof_frame){.guid = 5}, &frame, &err));
    while (depth--)
        assert_ok(memprof_extend_stack(out, stack, &frame, 1, &stack, &err));
    assert_ok(memprof_add_record(out, 5, &record, &err));
    assert_ok(memprof_add_info(out, SCHEMA_CLANG, values, &info, &err));
    assert_ok(memprof_add_alloc_site(out, record, stack, info, &err));
    assert_ok(memprof_sort(out, &err));
}

/* Where the parts of make_small()'s file lie, at a depth of 2. */
enum { SECTION = 544, SCHEMA = 636, RADIX = 693, CHAIN = 705, SITE = 747, BUCKETS = 792, FILE_BYTES = 832 };

struct damage {
    size_t at;
    uint32_t value;
    enum err_cause cause;
    const char *text;
    uint64_t offset;
};

static void refuses_damage(void **state) {
    const struct damage *row = *state;
    struct err err;
    SCOPED(memprof_deinit) struct memprof memprof = {0}, read = {0};
    struct indexed_facts facts;
    make_small(&memprof, 2, &(struct memprof_info){0});
    SCOPED(buf_deinit) struct buf file = file_of(&memprof);
    assert_int_equal(file.len, FILE_BYTES);
    memcpy(file.data + row->at, &(uint32_t){htole32(row->value)}, sizeof row->value);
    assert_refused(indexed_read(buf_bytes(&file), &read, &facts, &err), row->cause, row->text);
    assert_int_equal(err.offset, row->offset);
}

static void refuses_every_cut(void **state) {
    (void)state;
    struct err err;
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    make_small(&memprof, 2, &(struct memprof_info){0});
    SCOPED(buf_deinit) struct buf file = file_of(&memprof);
    for (size_t len = sizeof(uint64_t); len < BUCKETS + (3 * sizeof(uint64_t)); len++) {
        SCOPED(memprof_deinit) struct memprof read = {0};
        struct indexed_facts facts;
        assert_false(indexed_read((struct bytes){file.data, len}, &read, &facts, &err));
        assert_true(err.cause == ERR_TRUNCATED || strstr(err.msg, "bytes follow"));
        assert_in_range(err.offset, 0, len);
    }
}

static void refuses_what_is_too_large(void **state) {
    (void)state;
    struct err err;
    SCOPED(memprof_deinit) struct memprof memprof = {0}, shallow = {0};
    SCOPED(profile_deinit) struct profile profile = {0};
    struct memprof_stack_id stack;
    make_small(&memprof, MEMPROF_MAX_DEPTH, &(struct memprof_info){0});
    make_small(&shallow, STACK_MAX_DEPTH, &(struct memprof_info){0});
    assert_refused(memprof_to_profile(&shallow, 1000, &profile, &err), ERR_LIMIT, "max-dump-size");
    assert_ok(memprof_to_profile(&memprof, MAX_BYTES, &profile, &err));
    struct stack cut = stack_table_stack(&profile.stacks, 0);
    assert_string_equal(profile.stacks.locations.at[cut.locations[cut.depth - 1]].function, STACK_CUT_NAME);
    assert_refused(
        memprof_extend_stack(&memprof, memprof.allocs.at[0].stack, &(struct memprof_frame_id){0}, 1, &stack, &err),
        ERR_LIMIT, "65535");
}

static void stable_numbers_keep_their_class(void **state) {
    (void)state;
    struct err err;
    uint64_t seed = 1;
    for (size_t i = 0; i < 10 * SEEDS; i++) {
        struct hint_thresholds thresholds = {(float)random_below(&seed, 300) / 100, (uint32_t)random_below(&seed, 4),
                                             (uint32_t)random_below(&seed, 6), i % 2};
        struct memprof_info info = {.values = {[TAG_ALLOC_COUNT] = random_below(&seed, 3),
                                               [TAG_TOTAL_LIFETIME] = random_below(&seed, 5000),
                                               [TAG_TOTAL_LIFETIME_ACCESS_DENSITY] = random_below(&seed, 700)}};
        SCOPED(memprof_deinit) struct memprof memprof = {0};
        make_small(&memprof, 1, &info);
        struct hint_averages before = memprof_averages(&memprof, memprof.allocs.at[0].info);
        assert_ok(memprof_stabilize(&memprof, &thresholds, &err));
        struct hint_averages after = memprof_averages(&memprof, memprof.allocs.at[0].info);
        if (info.values[TAG_ALLOC_COUNT] > 0)
            assert_int_equal(hint_classify(&thresholds, after), hint_classify(&thresholds, before));
    }
}

struct verdict {
    uint64_t objects, lifetime_ms, lifetime_density;
    enum hint hint;
    double margin;
};

static void classifies(void **state) {
    const struct verdict *row = *state;
    struct hint_thresholds thresholds = HINT_THRESHOLDS_INIT;
    thresholds.hot_hints = true;
    struct preview_context context = {.objects = row->objects, .hint = row->hint};
    context.averages = hint_averages_of(row->objects, row->lifetime_ms, row->lifetime_density);
    assert_int_equal(hint_classify(&thresholds, context.averages), row->hint);
    double margin = preview_margin(&context, &thresholds);
    assert_true(margin == row->margin || fabs(margin - row->margin) < 1e-4);
}

static void radix_sort_is_stable(void **state) {
    (void)state;
    struct err err;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct keyed items[SITES];
        uint64_t random = seed, mask = random_next(&random) & random_next(&random) << seed % 64, seen = 0;
        for (uint32_t i = 0; i < SITES; i++)
            items[i] = (struct keyed){random_next(&random) & mask, i};
        assert_ok(radix_sort(items, SITES, &err));
        for (size_t i = 0; i < SITES; i++) {
            seen |= UINT64_C(1) << items[i].value;
            assert_true(i == 0 || items[i - 1].key < items[i].key ||
                        (items[i - 1].key == items[i].key && items[i - 1].value < items[i].value));
        }
        assert_int_equal(__builtin_popcountll(seen), SITES);
    }
}

#define DAMAGE(title, ...) TEST_ROW(title, refuses_damage, struct damage, __VA_ARGS__)
#define VERDICT(title, ...) TEST_ROW(title, classifies, struct verdict, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_go_once_to_every_record_that_held_a_part),
        cmocka_unit_test(a_subset_is_its_records_alone_and_survives_an_import),
        cmocka_unit_test(refuses_every_cut),
        cmocka_unit_test(refuses_what_is_too_large),
        cmocka_unit_test(stable_numbers_keep_their_class),
        cmocka_unit_test(radix_sort_is_stable),
        DAMAGE("a newer container", 8, 15, ERR_UNSUPPORTED, "version 15", 8),
        DAMAGE("no MemProf section", 12, 0, ERR_UNSUPPORTED, "no MemProf data", 8),
        DAMAGE("a newer section", SECTION, 5, ERR_UNSUPPORTED, "version 5", SECTION),
        DAMAGE("half a frame", SECTION + 8, RADIX - 4, ERR_MALFORMED, "whole arrays", SECTION + 8),
        DAMAGE("an unknown field", SCHEMA + 8, 28, ERR_MALFORMED, "field 28", SCHEMA + 8),
        DAMAGE("a repeated field", SCHEMA + 16, 1, ERR_MALFORMED, "field 1", SCHEMA + 16),
        DAMAGE("an empty stack", RADIX, 0, ERR_MALFORMED, "no frames", SITE),
        DAMAGE("a stack too long", RADIX, 3, ERR_MALFORMED, "past the end", RADIX + 8),
        DAMAGE("an unknown frame", RADIX + 4, 1, ERR_MALFORMED, "frame 1 of 1", RADIX + 4),
        DAMAGE("a jump too far", RADIX + 4, (uint32_t)-2, ERR_MALFORMED, "past the end", RADIX),
        DAMAGE("an unknown stack", SITE, 3, ERR_MALFORMED, "stack 3", SITE),
        DAMAGE("a wrong hash", CHAIN + 2, 6, ERR_MALFORMED, "hash", CHAIN + 2),
        DAMAGE("no buckets", BUCKETS, 0, ERR_MALFORMED, "power of two", BUCKETS),
        DAMAGE("a bucket astray", BUCKETS + 16, 0, ERR_MALFORMED, "leads elsewhere", CHAIN),
        VERDICT("rounds up to the threshold", 1000, 199999999, 0, HINT_COLD, 1),
        VERDICT("nearest to the density", 1, 2000000, 4, HINT_COLD, 1.25),
        VERDICT("on the density threshold", 1, 200000, 5, HINT_NOT_COLD, 1),
        VERDICT("short of both", 1, 100000, 15, HINT_NOT_COLD, 3),
        VERDICT("on the hot threshold", 1, 0, 100000, HINT_NOT_COLD, 1),
        VERDICT("hot", 1, 0, 400000, HINT_HOT, 4),
        VERDICT("a count past 32 bits", UINT64_C(1) << 40, UINT64_C(400000) << 40, 0, HINT_COLD, 2),
        VERDICT("no objects", 0, 900000, 0, HINT_NOT_COLD, INFINITY),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
