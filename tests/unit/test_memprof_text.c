#include "lib/base/buf.h"
#include "lib/memprof/indexed.h"
#include "lib/profile/guid.h"
#include "lib/text/compact.h"
#include "lib/text/llvm_yaml.h"
#include "tests/unit/support/check.h"

enum form { INDEXED, COMPACT, YAML };
enum { MAX_BYTES = 1 << 20, FUNCTIONS = 12, FRAMES = 40, DEPTH = 60 };

/* The caller frees the result. */
static struct buf written(const struct memprof *memprof, enum form form) {
    struct err err;
    char *data = NULL;
    size_t len = 0;
    FILE *out = open_memstream(&data, &len);
    assert_non_null(out);
    if (form == INDEXED)
        assert_ok(indexed_write(memprof, INDEXED_CALLEE_VERSION, memprof->schema, out, &err));
    else
        assert_ok((form == COMPACT ? compact_write : llvm_yaml_write)(memprof, true, out, &err));
    assert_int_equal(fclose(out), 0);
    return (struct buf){.data = (uint8_t *)data, .len = len};
}

static bool read_text(struct bytes text, enum form form, struct memprof *out, struct err *err) {
    struct llvm_yaml_facts facts;
    struct text_input input = {.head = text};
    return form == COMPACT ? compact_read(input, MAX_BYTES, out, err) : llvm_yaml_read(input, out, &facts, err);
}

static void assert_same(const struct memprof *a, const struct memprof *b, enum form form) {
    SCOPED(buf_deinit) struct buf of_a = written(a, form);
    SCOPED(buf_deinit) struct buf of_b = written(b, form);
    assert_int_equal(of_a.len, of_b.len);
    assert_memory_equal(of_a.data, of_b.data, of_a.len);
}

static uint64_t any_size(uint64_t *seed, uint64_t max) {
    return random_below(seed, 3) ? (random_next(seed) >> random_below(seed, 64)) & max : max * random_below(seed, 2);
}

static uint64_t add_function(struct memprof *memprof, uint64_t *seed) {
    static const char *const pieces[] = {"_ZN3foo3barEv", " ",  ": ", " #", "'", "\"", "\\", "%41", "\n", "é", "\xff",
                                         "\u2028",        "- ", "0x", "7",  "=", "!",  "[",  ",",   "}",  "&", "null",
                                         ".llvm.1",       "..."};
    struct err err;
    SCOPED(buf_deinit) struct buf name = {0};
    for (size_t left = random_below(seed, random_below(seed, 8) ? 4 : 200); left > 0; left--)
        buf_printf(&name, "%s", pieces[random_below(seed, COUNT_OF(pieces))]);
    bool foreign = name.len == 0 || random_below(seed, 8) == 0;
    uint64_t guid = foreign ? any_size(seed, UINT64_MAX) : guid_of_canonical((const char *)name.data);
    if (name.len > 0)
        assert_ok(memprof_add_name(memprof, guid, (const char *)name.data, &err));
    return guid;
}

/* A site is listed where LLVM would list it, or anywhere. */
static void add_site(struct memprof *memprof, const uint64_t *guids, struct memprof_stack_id stack, uint64_t *seed) {
    struct err err;
    struct memprof_info info = {0};
    for (enum memprof_tag tag = TAG_ALLOC_COUNT; tag < TAG_END; tag++)
        info.values[tag] = any_size(seed, memprof_tag_max(tag));
    struct memprof_info_id id;
    assert_ok(memprof_add_info(memprof, memprof->schema, &info, &id, &err));
    bool call = random_below(seed, 2), usual = random_below(seed, 2), more = true;
    size_t callees = random_below(seed, 2) * random_below(seed, FUNCTIONS);
    for (struct memprof_stack_id at = stack; more && at.index; at = memprof_callers(memprof, at)) {
        const struct memprof_frame *frame = memprof_leaf(memprof, at);
        uint32_t record;
        assert_ok(
            memprof_add_record(memprof, usual ? frame->guid : guids[random_below(seed, FUNCTIONS)], &record, &err));
        assert_ok(call ? memprof_add_call_site(memprof, record, stack, guids, callees, &err)
                       : memprof_add_alloc_site(memprof, record, stack, id, &err));
        more = usual ? frame->inlined : random_below(seed, 2);
    }
}

static void make_profile(struct memprof *memprof, uint64_t seed) {
    struct err err;
    memprof->schema = seed % 3 ? SCHEMA_FULL & (memprof_schema)any_size(&seed, UINT32_MAX) : SCHEMA_CLANG;
    uint64_t guids[FUNCTIONS];
    for (size_t i = 0; i < FUNCTIONS; i++)
        guids[i] = add_function(memprof, &seed);
    struct memprof_frame_id frames[FRAMES];
    for (size_t i = 0; i < FRAMES; i++) {
        struct memprof_frame frame = {.guid = guids[random_below(&seed, FUNCTIONS)]};
        frame.line_offset = (uint32_t)any_size(&seed, UINT32_MAX);
        frame.column = (uint32_t)any_size(&seed, UINT32_MAX);
        frame.inlined = random_below(&seed, 2);
        assert_ok(memprof_add_frame(memprof, &frame, &frames[i], &err));
    }
    for (size_t sites = random_below(&seed, 30); sites > 0; sites--) {
        struct memprof_stack_id stack = {memprof->stacks.len ? (uint32_t)random_below(&seed, memprof->stacks.len) : 0};
        size_t deeper = !stack.index + random_below(&seed, sites % 8 ? 3 : DEPTH);
        for (; deeper > 0; deeper--)
            assert_ok(memprof_extend_stack(memprof, stack, &frames[random_below(&seed, FRAMES)], 1, &stack, &err));
        add_site(memprof, guids, stack, &seed);
    }
    uint32_t record;
    if (random_below(&seed, 2))
        assert_ok(memprof_add_record(memprof, guids[0], &record, &err));
    assert_ok(memprof_sort(memprof, &err));
}

static void random_profiles_come_back(void **state) {
    enum form form = *(const enum form *)*state;
    struct err err;
    for (uint64_t seed = 0; seed < 300; seed++) {
        SCOPED(memprof_deinit) struct memprof original = {0};
        make_profile(&original, seed);
        SCOPED(buf_deinit) struct buf text = written(&original, form);
        assert_int_equal(text_format_of(buf_bytes(&text)), form == COMPACT ? TEXT_COMPACT : TEXT_LLVM_YAML);
        SCOPED(memprof_deinit) struct memprof read = {0};
        assert_ok(read_text(buf_bytes(&text), form, &read, &err));
        if (form == YAML && original.allocs.len == 0)
            read.schema = original.schema; /* YAML names the fields only at a site */
        assert_same(&original, &read, INDEXED);
        assert_same(&original, &read, form);
        if (form == COMPACT)
            assert_null(strpbrk((const char *)text.data, "'\""));
        for (size_t i = 0; form == COMPACT && i < read.frames.len; i++) {
            const char *want = memprof_name(&original, read.frames.at[i].guid);
            const char *got = memprof_name(&read, read.frames.at[i].guid);
            assert_string_equal(got ? got : "", want ? want : "");
        }
    }
}

static const char example_yaml[] = "---\nHeapProfileRecords:\n"
                                   "- GUID: make\n"
                                   "  AllocSites:\n"
                                   "  - Callstack:\n"
                                   "    - {Function: make, LineOffset: 0, Column: 44, IsInlineFrame: false}\n"
                                   "    - {Function: main, LineOffset: 2, Column: 13, IsInlineFrame: false}\n"
                                   "    MemInfoBlock: {AllocCount: 1, TotalSize: 4096, TotalLifetime: 0}\n"
                                   "- CallSites:\n"
                                   "  - Frames: [{Function: main, LineOffset: 2, Column: 13, IsInlineFrame: no}]\n"
                                   "    CalleeGuids: [make, 0x24]\n"
                                   "  GUID: 0xdb956436e78dd5fa\n";

static const char example_compact[] = "---\nmemprof-compact: 1\n"
                                      "fields: [AllocCount, TotalSize, TotalLifetime]\n"
                                      "functions:\n- 0> =10\n- 1> make\n- 2> main\n"
                                      "frames:\n- 0> 2_2_d 1__18\n"
                                      "tree:\n- 0> 0 !0^2 1 =1,35s\n"
                                      "end: complete\n...\n";

static void version_one_is_spelled_so(void **state) {
    (void)state;
    struct err err;
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    assert_ok(read_text(bytes_of(example_yaml), YAML, &memprof, &err));
    SCOPED(buf_deinit) struct buf text = written(&memprof, COMPACT);
    assert_string_equal(text.data, example_compact);
}

static void every_cut_is_noticed(void **state) {
    (void)state;
    for (size_t len = 0; len < strlen(example_compact) - strlen("\n...\n"); len++) {
        struct err err;
        SCOPED(memprof_deinit) struct memprof memprof = {0};
        assert_false(read_text((struct bytes){(const uint8_t *)example_compact, len}, COMPACT, &memprof, &err));
        assert_memory_equal(err.msg, "line ", strlen("line "));
    }
}

static void sites_are_limited(void **state) {
    (void)state;
    struct err err;
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    assert_refused(compact_read((struct text_input){.head = bytes_of(example_compact)}, 40, &memprof, &err), ERR_LIMIT,
                   "line 11: the sites take more than max-dump-size");
}

/* One of the examples with `old` replaced. */
struct damage {
    enum form form;
    const char *old, *new;
    enum err_cause cause;
    const char *message;
};

static void refuses(void **state) {
    const struct damage *row = *state;
    const char *example = row->form == COMPACT ? example_compact : example_yaml;
    const char *at = strstr(example, row->old);
    assert_non_null(at);
    SCOPED(buf_deinit) struct buf text = {0};
    buf_printf(&text, "%.*s%s%s", (int)(at - example), example, row->new, at + strlen(row->old));
    struct err err;
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    assert_refused(read_text(buf_bytes(&text), row->form, &memprof, &err), row->cause, row->message);
}

#define REFUSES(form, old, new, cause, message)                                                                        \
    TEST_ROW(message, refuses, struct damage, form, old, new, cause, message)
#define MALFORMED(form, old, new, message) REFUSES(form, old, new, ERR_MALFORMED, message)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_ROW("compact text loses nothing", random_profiles_come_back, enum form, COMPACT),
        TEST_ROW("YAML loses nothing", random_profiles_come_back, enum form, YAML),
        cmocka_unit_test(version_one_is_spelled_so),
        cmocka_unit_test(every_cut_is_noticed),
        cmocka_unit_test(sites_are_limited),
        REFUSES(COMPACT, "compact: 1", "compact: 2", ERR_UNSUPPORTED, "line 2: this is compact text version 2"),
        REFUSES(COMPACT, "end: complete\n...\n", "", ERR_TRUNCATED, "line 12: the file is cut off"),
        MALFORMED(COMPACT, "TotalSize", "Size", "line 3: unknown field \"Size\""),
        MALFORMED(COMPACT, "TotalSize", "AllocCount", "line 3: fields has AllocCount twice"),
        MALFORMED(COMPACT, "- 1> make\n", "", "line 6: a line is missing or repeated"),
        MALFORMED(COMPACT, "make", "ma%00ke", "line 6: expected two hexadecimal digits"),
        MALFORMED(COMPACT, "make", "", "line 6: expected a name or a GUID"),
        MALFORMED(COMPACT, "make", "ma\xe9ke", "line 6: invalid trailing UTF-8"),
        MALFORMED(COMPACT, "1__18", "3__18", "line 9: a function is above 2"),
        MALFORMED(COMPACT, "1__18", "1__1z141z4", "line 9: a column is above 4294967295"),
        MALFORMED(COMPACT, "0> 0 !", "1> 0 !", "line 11: the line keeps 1 frames of a stack that has 0"),
        MALFORMED(COMPACT, "0> 0 !", "0> !", "line 11: expected a frame at \"!0^2"),
        MALFORMED(COMPACT, " 1 =", " 2 =", "line 11: a frame is above 1"),
        MALFORMED(COMPACT, "=1,35s", "=1z141z4", "line 11: AllocCount is above 4294967295"),
        MALFORMED(COMPACT, "=1,35s", "=1,2,3,4", "line 11: expected no more values than there are fields"),
        MALFORMED(COMPACT, "=1,35s", "=1@2^2", "line 11: a run of 2 from 2 is out of range"),
        MALFORMED(COMPACT, "...\n", "---\nmemprof-compact: 1\n", "line 14: a second document starts here"),
        MALFORMED(COMPACT, "complete", "done", "line 12: end must be \"complete\""),
        MALFORMED(YAML, "  AllocSites", "\tAllocSites", "line 4: YAML is indented with spaces, not tabs"),
        MALFORMED(YAML, "- CallSites", "- GUID:f\n- CallSites", "line 9: an ordinary space must follow the colon"),
        MALFORMED(YAML, "GUID: make", "GUID: 123", "line 3: GUID must be a name, or a GUID that starts with 0x"),
        MALFORMED(YAML, "GUID: make", "GUID: *make", "line 3: YAML aliases are not supported"),
        MALFORMED(YAML, "Column: 44, ", "", "line 6: a frame has no Column"),
        MALFORMED(YAML, "Column: 44", "Column: 4, Column: 4", "line 6: a frame has Column twice"),
        MALFORMED(YAML, "Column: 44", "Column: -1", "line 6: Column must be a whole number, not \"-1\""),
        MALFORMED(YAML, "false", "maybe", "line 6: IsInlineFrame must be true or false"),
        MALFORMED(YAML, "Count: 1", "Count: 4294967296", "line 8: AllocCount is 4294967296, and at most 4294967295"),
        MALFORMED(YAML, "TotalSize", "Size", "line 8: unknown key \"Size\" in MemInfoBlock"),
        MALFORMED(YAML, "[{Function: main, LineOffset: 2, Column: 13, IsInlineFrame: no}]", "[]",
                  "line 10: Frames has no frames"),
        MALFORMED(YAML, "0x24]", "0x24}", "line 11: did not find expected ',' or ']'"),
        MALFORMED(YAML, "  GUID: 0xdb956436e78dd5fa\n", "", "line 9: a record has no GUID"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
