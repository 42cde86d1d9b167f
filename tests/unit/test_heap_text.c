/* The text dumps of jemalloc, gperftools and Go. tests/e2e/test_collecting.py compares real ones with their tools. */
#include "lib/base/buf.h"
#include "lib/decode/decode.h"
#include "tests/unit/support/check.h"

#define MAP_START                                                                                                      \
    "\nMAPPED_LIBRARIES:\n"                                                                                            \
    "5000-6000 r--p 00000000 fe:01 77   /srv/my shop\n"                                                                \
    "6000-8000 r-xp 00001000 fe:01 77   /srv/my shop\n"
#define MAP                                                                                                            \
    MAP_START "a000-b000 r-xp 00004000 00:00 78 /lib/libx.so (deleted)\nf000-ff00 rw-p 00000000 00:00 0 [stack]\n"
#define JEMALLOC(rate, records) "heap_v2/" rate "\n  t*: 9: 9 [0: 0]\n  t1: 9: 9 [0: 0] my worker\n" records MAP
#define GPERFTOOLS(kind, records) "heap profile:   1:   2 [   3:   4] @ " kind "\n" records MAP
#define GO(rate, records) "heap profile: 1: 2 [3: 4] @ heap/" rate "\n" records "\n# runtime.MemStats\n# Alloc = 5\n"

static bool decode_bytes(struct bytes bytes, const struct envelope *envelope, struct decoded *out, struct err *err) {
    return decode(&(struct decode_input){bytes, envelope, .max_bytes = DECODE_DEFAULT_MAX_BYTES}, out, err);
}

struct totals {
    const char *text;
    enum source source;
    field_set fields;
    uint64_t values[FIELD_INUSE_BYTES + 1]; /* in the order of enum field */
};

static void check_totals(struct bytes bytes, const struct totals *row) {
    SCOPED(decoded_deinit) struct decoded out = {0};
    struct err err;
    assert_ok(decode_bytes(bytes, NULL, &out, &err));
    assert_int_equal(out.source, row->source);
    assert_int_equal(out.profile.fields, row->fields);
    assert_int_equal(out.cumulative, (row->fields & FIELDS_ALLOC) != 0);
    for (size_t field = 0; field < COUNT_OF(row->values); field++)
        assert_int_equal(profile_total(&out.profile, (enum field)field), row->values[field]);
}

static void adds_up_however_it_is_saved(void **state) {
    const struct totals *row = *state;
    SCOPED(buf_deinit) struct buf saved = {0};
    check_totals(bytes_of(row->text), row);
    buf_printf(&saved, "\xef\xbb\xbf\r\n");
    for (const char *at = row->text; at[1]; at++)
        buf_printf(&saved, *at == '\n' ? " \r%c" : "%c", *at);
    check_totals(buf_bytes(&saved), row);

    SCOPED(decoded_deinit) struct decoded out = {0};
    struct err err;
    saved.len = 0;
    for (const char *at = row->text; *at; at++)
        buf_printf(&saved, "%c", *at == '\n' ? '\r' : *at);
    assert_refused(decode_bytes(buf_bytes(&saved), NULL, &out, &err), ERR_MALFORMED, "carriage return alone");
}

struct refusal {
    const char *text;
    enum err_cause cause;
    const char *message;
};

static void is_refused(void **state) {
    const struct refusal *row = *state;
    SCOPED(decoded_deinit) struct decoded out = {0};
    struct err err;
    assert_refused(decode_bytes(bytes_of(row->text), NULL, &out, &err), row->cause, row->message);
}

static void recurring_addresses_keep_their_values_in_any_spelling(void **state) {
    enum { RECORDS = 2000, DEPTH = 6 };
    static uint64_t addresses[RECORDS][DEPTH];
    SCOPED(buf_deinit) struct buf text = {0};
    SCOPED(decoded_deinit) struct decoded out = {0};
    struct err err;
    (void)state;
    buf_printf(&text, "heap_v2/1\n");
    for (uint64_t record = 0, seed = 1; record < RECORDS; record++) {
        buf_printf(&text, "@");
        for (size_t i = 0; i < DEPTH; i++) {
            /* Of every length, and each the start of the longer ones. The last makes the stack unlike the others. */
            addresses[record][i] = i + 1 < DEPTH ? UINT64_MAX / 15 >> (4 * random_below(&seed, 16)) : 0x10000 + record;
            buf_printf(&text, "%*s0x%llx", 1 + (int)random_below(&seed, 2), "",
                       (unsigned long long)addresses[record][i]);
        }
        buf_printf(&text, "\n t*: 1: 64 [0: 0]\n");
    }
    buf_printf(&text, MAP);
    assert_ok(decode_bytes(buf_bytes(&text), NULL, &out, &err));
    assert_int_equal(out.profile.rows, RECORDS);
    for (size_t record = 0; record < RECORDS; record++) {
        struct stack stack = stack_table_stack(&out.profile.stacks, record);
        assert_int_equal(stack.depth, DEPTH);
        for (size_t i = 0; i < DEPTH; i++)
            assert_int_equal(out.profile.stacks.locations.at[stack.locations[i]].address, addresses[record][i] - 1);
    }
}

static void addresses_become_offsets_in_files(void **state) {
    (void)state;
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    SCOPED(decoded_deinit) struct decoded out = {0};
    struct build_id program = build_id_of("abc", 3), library = build_id_of("xyz", 3);
    struct err err;
    assert_ok(envelope_add_mapped_file(&envelope, "/srv/my shop", &program, &err));
    /* The file that has replaced the mapped one must not lend it its names. */
    assert_ok(envelope_add_mapped_file(&envelope, "/lib/libx.so", &library, &err));
    assert_ok(
        decode_bytes(bytes_of(JEMALLOC("1", "@ 0xa011 0x8000 0x9001\n t*: 1: 64 [0: 0]\n")), &envelope, &out, &err));

    const struct stack_table *table = &out.profile.stacks;
    const struct location *at = table->locations.at;
    assert_int_equal(stack_table_stack(table, 0).depth, 3);
    assert_int_equal(at[0].kind, LOCATION_OFFSET);
    assert_int_equal(at[0].address, 0x4010);
    assert_string_equal(table->modules.at[at[0].module].path, "/lib/libx.so");
    assert_int_equal(table->modules.at[at[0].module].build_id.len, 0);
    assert_int_equal(at[1].address, 0x2fff);
    assert_int_equal(build_id_compare(&table->modules.at[at[1].module].build_id, &program), 0);
    assert_int_equal(at[2].module, ID_NONE);
    assert_int_equal(at[2].address, 0x9000);
    assert_int_equal(build_id_compare(&out.build, &program), 0);
}

static void an_older_map_has_variables(void **state) {
    (void)state;
    SCOPED(decoded_deinit) struct decoded out = {0};
    struct err err;
    assert_ok(decode_bytes(bytes_of("heap profile: 1: 8 [1: 8] @ heapprofile\n1: 8 [1: 8] @ 0x400011\n"
                                    "--- Memory map: ---\n\tbuild=/opt\n  00400000-00500000: $build/shop\n"),
                           NULL, &out, &err));
    assert_string_equal(out.profile.stacks.modules.at[0].path, "/opt/shop");
    assert_int_equal(out.profile.stacks.locations.at[0].address, 0x10);
}

static void go_names_its_frames(void **state) {
    (void)state;
    SCOPED(decoded_deinit) struct decoded out = {0};
    struct err err;
    assert_ok(decode_bytes(bytes_of(GO("2", "1: 8 [1: 8] @ 0x1 0x2\n#\t0x1010\tmain.inner+0x10\t\t/my src/a.go:7\n"
                                            "#\t0x1020\tmain.outer+0x20\t/b.go:8\n#\t0x1030\tmain.outer+0x30\t/b.go:9\n"
                                            "#\t0x77\n")),
                           NULL, &out, &err));
    const struct location *at = out.profile.stacks.locations.at;
    assert_int_equal(stack_table_stack(&out.profile.stacks, 0).depth, 4);
    assert_string_equal(at[0].function, "main.inner");
    assert_string_equal(at[0].file, "/my src/a.go");
    assert_int_equal(at[0].line, 7);
    assert_true(at[0].inlined);
    assert_false(at[1].inlined);
    assert_int_equal(at[3].address, 0x77);
}

static void a_cut_never_gives_a_smaller_profile(void **state) {
    (void)state;
    const char *text = JEMALLOC("1", "@ 0x6001\n t*: 1: 64 [0: 0]\n@ 0xa001\n t*: 1: 64 [0: 0]\n");
    for (size_t len = strlen("heap_v2/"); len < strlen(text); len++) {
        SCOPED(decoded_deinit) struct decoded out = {0};
        struct err err;
        if (decode_bytes((struct bytes){(const uint8_t *)text, len}, NULL, &out, &err)) {
            assert_int_equal(profile_total(&out.profile, FIELD_INUSE_BYTES), 128);
            assert_int_equal(out.profile.stacks.modules.len, 2);
        } else {
            assert_refused(false, ERR_TRUNCATED, "cut off");
        }
    }
}

static void a_deep_stack_is_cut_at_its_root_end(void **state) {
    (void)state;
    SCOPED(buf_deinit) struct buf text = {0};
    SCOPED(decoded_deinit) struct decoded out = {0};
    struct err err;
    buf_printf(&text, "heap_v2/1\n");
    for (int depth = STACK_MAX_DEPTH; depth <= STACK_MAX_DEPTH + 2; depth++) {
        buf_printf(&text, "@ 0x6002");
        for (int i = 1; i < depth; i++)
            buf_printf(&text, " 0x6001");
        buf_printf(&text, "\n t*: 1: 64 [0: 0]\n");
    }
    buf_printf(&text, MAP);
    assert_ok(decode_bytes(buf_bytes(&text), NULL, &out, &err));
    const struct stack_table *table = &out.profile.stacks;
    struct stack whole = stack_table_stack(table, 0), cut = stack_table_stack(table, 1);
    assert_int_equal(out.profile.columns[FIELD_INUSE_BYTES][1], 128);
    assert_memory_equal(whole.locations, cut.locations, (STACK_MAX_DEPTH - 1) * sizeof *cut.locations);
    assert_int_equal(table->locations.at[whole.locations[STACK_MAX_DEPTH - 1]].kind, LOCATION_OFFSET);
    assert_string_equal(table->locations.at[cut.locations[STACK_MAX_DEPTH - 1]].function, STACK_CUT_NAME);
}

struct moved_code {
    const char *map; /* the dump's one stack returns to 0x100003001 */
    enum location_kind kind;
    uint64_t address;
    const char *path; /* NULL if the code belongs to no file */
};

static void moved_code_keeps_its_file(void **state) {
    const struct moved_code *row = *state;
    SCOPED(buf_deinit) struct buf text = {0};
    SCOPED(decoded_deinit) struct decoded out = {0};
    struct err err;
    buf_printf(&text, "heap_v2/1\n@ 0x100003001\n t*: 1: 64 [0: 0]\nMAPPED_LIBRARIES:\n%s", row->map);
    buf_printf(&text, "f00000000-f00001000 rw-p 00000000 00:00 0 [stack]\n");
    assert_ok(decode_bytes(buf_bytes(&text), NULL, &out, &err));
    const struct location *location = out.profile.stacks.locations.at;
    assert_int_equal(location->kind, row->kind);
    assert_int_equal(location->address, row->address);
    if (row->path)
        assert_string_equal(out.profile.stacks.modules.at[location->module].path, row->path);
    else
        assert_int_equal(location->module, ID_NONE);
}

static void jeprof_names_the_frames(void **state) {
    (void)state;
    static const char *const expected[] = {"malloc", "It::operator--()", "main", ""};
    SCOPED(decoded_deinit) struct decoded out = {0};
    struct err err;
    assert_ok(
        decode_bytes(bytes_of("--- symbol\nbinary=shop\n0x000000000000a001 malloc<0000000000023910>\n"
                              "0x0000000000006010 main--It::operator--()\n0x6020 0x6020\n---\n--- heap\n" JEMALLOC(
                                  "1", "@ 0xa001 0x6011 0x6021\n t*: 1: 64 [0: 0]\n")),
                     NULL, &out, &err));
    struct stack stack = stack_table_stack(&out.profile.stacks, 0);
    assert_int_equal(stack.depth, COUNT_OF(expected));
    for (size_t i = 0; i < stack.depth; i++) {
        assert_string_equal(out.profile.stacks.locations.at[stack.locations[i]].function, expected[i]);
        assert_int_equal(out.profile.stacks.locations.at[stack.locations[i]].inlined, i == 1);
    }
}

static void a_child_does_not_count_what_it_inherited(void **state) {
    (void)state;
#define AT_FORK GPERFTOOLS("heapprofile", "2: 20 [5: 50] @ 0x6001\n1: 7 [1: 7] @ 0x6002\n")
    const char *text =
        GPERFTOOLS("heapprofile", "3: 30 [9: 90] @ 0x6001\n1: 7 [1: 7] @ 0x6002\n0: 0 [1: 3] @ 0x6003\n") AT_FORK;
    struct envelope envelope = ENVELOPE_INIT;
    SCOPED(decoded_deinit) struct decoded out = {0}, refused = {0};
    struct err err;
    envelope.inherited_bytes = strlen(AT_FORK);
    assert_ok(decode_bytes(bytes_of(text), &envelope, &out, &err));
    assert_int_equal(profile_total(&out.profile, FIELD_ALLOC_OBJECTS), 5);
    assert_int_equal(profile_total(&out.profile, FIELD_ALLOC_BYTES), 43);
    assert_int_equal(profile_total(&out.profile, FIELD_INUSE_BYTES), 37);
    envelope.inherited_bytes = strlen(text);
    assert_refused(decode_bytes(bytes_of(text), &envelope, &refused, &err), ERR_TRUNCATED, "inherited");
}

#define TOTALS(title, ...) TEST_ROW(title, adds_up_however_it_is_saved, struct totals, __VA_ARGS__)
#define REFUSAL(title, ...) TEST_ROW(title, is_refused, struct refusal, __VA_ARGS__)
#define MOVED(title, ...) TEST_ROW(title, moved_code_keeps_its_file, struct moved_code, __VA_ARGS__)
#define COPY "100003000-100004000 r-xp 00000000 00:00 0\n"
#define DATA "100004000-100005000 rw-p 00003000 fe:01 7 /shop\n"
#define BOTH (FIELDS_ALLOC | FIELDS_INUSE)

int main(void) {
    /* At a mean size equal to the rate, the factor is 1 / (1 - 1/e) = 1.58198; at twice the rate, 1.15652. */
    const struct CMUnitTest tests[] = {
        TOTALS("jemalloc scales each pair by itself and rounds",
               JEMALLOC("1000", "@ 0x6001\n  t*: 1: 1000 [4: 8000]\n  t0: 1: 1000 [4: 8000]\n  f: 1 2 3\nnew: kind\n"),
               SOURCE_JEMALLOC, BOTH, {5, 9252, 2, 1582}),
        TOTALS("jemalloc without prof_accum", JEMALLOC("1", "@\n  t*: 2: 256 [0: 0]\n"), SOURCE_JEMALLOC, FIELDS_INUSE,
               {0, 0, 2, 256}),
        TOTALS("jemalloc without stacks", JEMALLOC("1", ""), SOURCE_JEMALLOC, FIELDS_INUSE, {0}),
        TOTALS("exact gperftools", GPERFTOOLS("heapprofile", "  1:  8 [  3:  24] @ 0x6001\n0: 0 [1: 1] @\n"),
               SOURCE_GPERFTOOLS, BOTH, {4, 25, 1, 8}),
        TOTALS("gperftools' counts wrap at 31 bits",
               "heap profile: 1: 8 [-1294967296: 96000000000] @ heapprofile\n"
               "1: 8 [-1794967296: 80000000000] @ 0x6001\n0: 0 [500000000: 16000000000] @ 0x6002\n" MAP,
               SOURCE_GPERFTOOLS, BOTH, {3000000000, 96000000000, 1, 8}),
        TOTALS("mappings that were unmapped in pieces",
               GPERFTOOLS("heapprofile", "0: 4096 [1: 8192] @ 0x6001\n-1: 8192 [1: 16384] @ 0x6002\n"),
               SOURCE_GPERFTOOLS, BOTH, {2, 24576, 0, 12288}),
        TOTALS("the title counts stacks that are not listed",
               "heap profile: 3: 30 [9: 90] @ heapprofile\n1: 8 [3: 24] @ 0x6001\n" MAP, SOURCE_GPERFTOOLS, BOTH,
               {9, 90, 3, 30}),
        TOTALS("but not for the buffer of the dump itself",
               "heap profile: 2: 1048584 [5: 2097176] @ heapprofile\n1: 8 [3: 24] @ 0x6001\n" MAP, SOURCE_GPERFTOOLS,
               BOTH, {3, 24, 1, 8}),
        MOVED("the end of the code was moved", "100002000-100003000 r-xp 00001000 fe:01 7 /shop\n" COPY DATA,
              LOCATION_OFFSET, 0x2000, "/shop"),
        MOVED("its start was moved",
              "100001000-100003000 r--p 00000000 fe:01 7 /shop\n" COPY
              "100004000-100005000 r-xp 00002000 fe:01 7 /shop\n",
              LOCATION_OFFSET, 0x1000, "/shop"),
        MOVED("all of it was moved",
              "100001000-100003000 r--p 00000000 fe:01 7 /shop\n"
              "100003000-100004000 r-xp 00000000 00:0f 9 /anon_hugepage (deleted)\n" DATA,
              LOCATION_ADDRESS, 0x2000, "/shop"),
        MOVED("generated code between two files",
              "100002000-100003000 r-xp 00001000 fe:01 7 /shop\n" COPY
              "100004000-100005000 r--p 00000000 fe:01 8 /libx.so\n",
              LOCATION_ADDRESS, 0x100003000, NULL),
        REFUSAL("names alone", "--- symbol\n0x1 main\n---\n--- heap\n", ERR_UNSUPPORTED, "given a URL"),
        TOTALS("tcmalloc scales before it adds, and drops fractions",
               GPERFTOOLS("heap_v2/1000", "1: 1000 [1: 1000] @ 0x6001\n1: 2000 [1: 2000] @ 0x6001\n"),
               SOURCE_GPERFTOOLS, FIELDS_INUSE, {0, 0, 2, 1581 + 2313}),
        TOTALS("Go states twice its rate", GO("2000", "1: 1000 [4: 8000] @ 0x1\n0: 0 [0: 0] @ 0x2\n"), SOURCE_GO_TEXT,
               BOTH, {4, 9252, 1, 1581}),
        TOTALS("Go at a rate of 1 is exact", GO("2", "1000: 1000 [1000: 1000] @\n"), SOURCE_GO_TEXT, BOTH,
               {1000, 1000, 1000, 1000}),
        TOTALS("scaling stops at the largest number",
               JEMALLOC("18446744073709551615", "@\n t*: 1: 18446744073709551615 [0: 0]\n"), SOURCE_JEMALLOC,
               FIELDS_INUSE, {0, 0, 2, UINT64_MAX}),
        REFUSAL("two of jemalloc", JEMALLOC("1", "") JEMALLOC("1", ""), ERR_MALFORMED, "several dumps are joined"),
        REFUSAL("one cut off, and another", "heap_v2/1\n" JEMALLOC("1", ""), ERR_MALFORMED, "line 2: several dumps"),
        REFUSAL("two of gperftools", AT_FORK AT_FORK, ERR_MALFORMED, "several dumps are joined"),
        REFUSAL("two of Go", GO("2", "") GO("2", ""), ERR_MALFORMED, "line 5: several dumps are joined"),
        REFUSAL("no map", "heap_v2/1\n@ 0x1\n t*: 1: 1 [0: 0]\n", ERR_TRUNCATED, "no MAPPED_LIBRARIES"),
        REFUSAL("half a map", "heap_v2/1\n@ 0xa001\n t*: 1: 1 [0: 0]\n" MAP_START, ERR_TRUNCATED, "address 0xa001"),
        REFUSAL("a stack without counts", JEMALLOC("1", "@ 0x1\n@ 0x2\n"), ERR_MALFORMED, "line 5: expected the stack"),
        REFUSAL("a count past 64 bits", JEMALLOC("1", "@\nt*: 1: 18446744073709551616 [0: 0]\n"), ERR_MALFORMED,
                "line 5"),
        REFUSAL("a bad address", JEMALLOC("1", "@ 0x6001 main\n"), ERR_MALFORMED, "line 4: expected addresses"),
        REFUSAL("a rate of 0", JEMALLOC("0", ""), ERR_MALFORMED, "sampling rate"),
        REFUSAL("growth", GPERFTOOLS("growth", ""), ERR_UNSUPPORTED, "growth profile"),
        REFUSAL("sampling off", "%warn\n%warn no data\n" GPERFTOOLS("heap_v2/0", ""), ERR_UNSUPPORTED,
                "SAMPLE_PARAMETER"),
        REFUSAL("an unknown kind", GPERFTOOLS("fragmentationz", ""), ERR_MALFORMED, "line 1"),
        REFUSAL("a bad record", GPERFTOOLS("heapprofile", "1: -8 [1: 8] @\n"), ERR_MALFORMED,
                "line 2: expected a record"),
        REFUSAL("cut Go text", "heap profile: 1: 2 [3: 4] @ heap/2\n1: 2 [3: 4] @ 0x1\n#\t0x1\n", ERR_TRUNCATED,
                "MemStats"),
        REFUSAL("Go's mutex profile", "--- mutex:\ncycles/second=1\n", ERR_UNSUPPORTED, "mutex profile"),
        cmocka_unit_test(addresses_become_offsets_in_files),
        cmocka_unit_test(recurring_addresses_keep_their_values_in_any_spelling),
        cmocka_unit_test(an_older_map_has_variables),
        cmocka_unit_test(go_names_its_frames),
        cmocka_unit_test(a_cut_never_gives_a_smaller_profile),
        cmocka_unit_test(a_deep_stack_is_cut_at_its_root_end),
        cmocka_unit_test(jeprof_names_the_frames),
        cmocka_unit_test(a_child_does_not_count_what_it_inherited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
