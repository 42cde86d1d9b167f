/* The pprof decoder, on profiles that protobuf-c writes from proto/pprof.proto. */
#define ZLIB_CONST

#include "lib/base/buf.h"
#include "lib/decode/decode.h"
#include "proto/pprof.pb-c.h"
#include "tests/unit/support/check.h"

#include <zlib.h>

enum { NONE, ALLOC_SPACE, INUSE_SPACE, BYTES, PATH, BUILD_ID, COUNT, SPARE, INNER, OUTER, MANGLED, STRING_COUNT };

/* One sample with a location of two lines, and one with an address alone. Its ids are not dense. */
struct example {
    Pprof__Profile profile;
    char *strings[STRING_COUNT];
    Pprof__ValueType types[2], *type_list[2];
    Pprof__Sample sample, *sample_list[1];
    uint64_t stack[2];
    int64_t values[2];
    Pprof__Mapping mapping, *mapping_list[1];
    Pprof__Location locations[2], *location_list[2];
    Pprof__Line lines[2], *line_list[2];
    Pprof__Function functions[2], *function_list[2];

    struct envelope envelope;
    struct buf bytes;
    struct decoded out;
};

static int set_up(void **state) {
    struct example *e = *state = malloc(sizeof *e);
    assert_non_null(e);
    *e = (struct example){.profile = PPROF__PROFILE__INIT,
                          .strings = {"", "alloc_space", "inuse_space", "bytes", "/srv/shop", "00ff", "count", "spare",
                                      "inner", "outer()", "_Z5outerv"},
                          .sample = PPROF__SAMPLE__INIT,
                          .stack = {70000, 300},
                          .values = {500, 200},
                          .mapping = PPROF__MAPPING__INIT,
                          .envelope = ENVELOPE_INIT};
    for (size_t i = 0; i < 2; i++) {
        pprof__value_type__init(e->type_list[i] = &e->types[i]);
        pprof__location__init(e->location_list[i] = &e->locations[i]);
        pprof__line__init(e->line_list[i] = &e->lines[i]);
        pprof__function__init(e->function_list[i] = &e->functions[i]);
        e->types[i].type = i ? INUSE_SPACE : ALLOC_SPACE;
        e->types[i].unit = BYTES;
        e->locations[i].id = e->stack[i];
        e->locations[i].mapping_id = e->mapping.id = 4;
        e->locations[i].address = 0x5010;
        e->functions[i].id = e->lines[i].function_id = 2 - i;
        e->functions[i].name = i ? OUTER : INNER;
        e->functions[i].system_name = i ? MANGLED : NONE;
    }
    e->locations[0].line = e->line_list;
    e->sample.location_id = e->stack;
    e->sample.value = e->values;
    e->locations[0].n_line = e->sample.n_location_id = e->sample.n_value = 2;
    e->mapping.memory_start = 0x5000;
    e->mapping.memory_limit = 0x6000;
    e->mapping.file_offset = 0x200;
    e->mapping.filename = PATH;
    e->mapping.build_id = BUILD_ID;
    e->sample_list[0] = &e->sample;
    e->mapping_list[0] = &e->mapping;

    Pprof__Profile *p = &e->profile;
    p->sample_type = e->type_list;
    p->sample = e->sample_list;
    p->mapping = e->mapping_list;
    p->location = e->location_list;
    p->function = e->function_list;
    p->string_table = e->strings;
    p->n_sample_type = p->n_location = p->n_function = 2;
    p->n_sample = p->n_mapping = 1;
    p->n_string_table = STRING_COUNT;
    return 0;
}

static int tear_down(void **state) {
    struct example *e = *state;
    buf_deinit(&e->bytes);
    decoded_deinit(&e->out);
    free(e);
    return 0;
}

static bool decode_bytes(struct example *e, struct bytes bytes, uint64_t max_bytes, struct err *err) {
    decoded_deinit(&e->out);
    e->out = (struct decoded){0};
    return decode(&(struct decode_input){bytes, &e->envelope, .max_bytes = max_bytes}, &e->out, err);
}

static bool decode_example(struct example *e, struct err *err) {
    e->bytes.len = 0;
    uint8_t *room = buf_room(&e->bytes, pprof__profile__get_packed_size(&e->profile));
    e->bytes.len = pprof__profile__pack(&e->profile, room);
    return decode_bytes(e, buf_bytes(&e->bytes), DECODE_DEFAULT_MAX_BYTES, err);
}

static void append_gzipped(struct buf *out, struct bytes bytes) {
    z_stream stream = {.next_in = bytes.data, .avail_in = (uInt)bytes.len};
    assert_int_equal(deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY), Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, bytes.len);
    stream.next_out = buf_room(out, stream.avail_out);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    out->len += stream.total_out;
    deflateEnd(&stream);
}

static void names_and_addresses(void **state) {
    struct example *e = *state;
    struct err err;
    e->profile.time_nanos = 1234567890;
    assert_ok(decode_example(e, &err));
    const struct location *at = e->out.profile.stacks.locations.at;
    assert_int_equal(stack_table_stack(&e->out.profile.stacks, 0).depth, 3);
    assert_string_equal(at[0].function, "inner");
    assert_true(at[0].inlined);
    assert_string_equal(at[1].function, "_Z5outerv");
    assert_false(at[1].inlined);
    assert_int_equal(at[2].kind, LOCATION_OFFSET);
    assert_int_equal(at[2].address, 0x210);
    assert_string_equal(text_of_build_id(&e->out.build).s, "00ff");
    assert_int_equal(e->out.time_ms, 1234);
    assert_true(e->out.cumulative);
    assert_int_equal(profile_total(&e->out.profile, FIELD_ALLOC_BYTES), 500);
    assert_int_equal(profile_total(&e->out.profile, FIELD_INUSE_BYTES), 200);
}

static void differences(void **state) {
    struct example *e = *state;
    struct err err;
    e->profile.duration_nanos = 1;
    e->envelope.differenced = true;
    assert_ok(decode_example(e, &err));
    assert_false(e->out.cumulative);
    assert_int_equal(profile_total(&e->out.profile, FIELD_INUSE_BYTES), 200);

    e->envelope.differenced = false;
    e->values[1] = -200;
    assert_ok(decode_example(e, &err));
    assert_false(e->out.cumulative);
    assert_int_equal(e->out.profile.fields, FIELD_BIT(FIELD_ALLOC_BYTES));

    e->profile.duration_nanos = 0;
    assert_refused(decode_example(e, &err), ERR_UNSUPPORTED, "comparison of two profiles");
}

static void in_use_alone_without_mappings(void **state) {
    struct example *e = *state;
    struct err err;
    e->strings[ALLOC_SPACE] = "something_else";
    e->profile.duration_nanos = 1;
    e->profile.n_mapping = e->locations[0].mapping_id = e->locations[1].mapping_id = 0;
    assert_ok(decode_example(e, &err));
    assert_int_equal(e->out.profile.fields, FIELD_BIT(FIELD_INUSE_BYTES));
    assert_int_equal(profile_total(&e->out.profile, FIELD_INUSE_BYTES), 200);
    assert_int_equal(e->out.profile.stacks.modules.len, 0);
}

static void godeltaprof_shows_its_differences(void **state) {
    struct example *e = *state;
    struct err err;
    e->values[0] = 0;
    assert_ok(decode_example(e, &err));
    assert_false(e->out.cumulative);
    assert_int_equal(profile_total(&e->out.profile, FIELD_INUSE_BYTES), 200);
}

static void datadog_has_a_period_and_a_live_heap(void **state) {
    struct example *e = *state;
    struct err err;
    e->strings[ALLOC_SPACE] = "alloc-space";
    e->strings[INUSE_SPACE] = "heap-space";
    e->profile.duration_nanos = 1;
    assert_ok(decode_example(e, &err));
    assert_false(e->out.cumulative);
    assert_int_equal(profile_total(&e->out.profile, FIELD_ALLOC_BYTES), 500);
    assert_int_equal(profile_total(&e->out.profile, FIELD_INUSE_BYTES), 200);
}

/* As tcmalloc/internal/profile_builder.cc writes them. */
static void tcmalloc_has_four_kinds(void **state) {
    struct example *e = *state;
    struct err err;
    e->strings[ALLOC_SPACE] = "objects";
    e->strings[INUSE_SPACE] = "space";
    e->strings[SPARE] = "resident_space";
    e->types[0].unit = COUNT;
    e->profile.drop_frames = INNER;
    e->profile.default_sample_type = INUSE_SPACE;
    assert_ok(decode_example(e, &err));
    assert_true(e->out.peak);
    assert_int_equal(profile_total(&e->out.profile, FIELD_INUSE_BYTES), 200);

    e->profile.default_sample_type = ALLOC_SPACE;
    e->profile.duration_nanos = 1;
    assert_ok(decode_example(e, &err));
    assert_false(e->out.peak || e->out.cumulative);
    assert_int_equal(e->out.profile.fields, FIELDS_ALLOC);
    assert_int_equal(profile_total(&e->out.profile, FIELD_ALLOC_OBJECTS), 500);
    assert_int_equal(profile_total(&e->out.profile, FIELD_ALLOC_BYTES), 200);

    Pprof__ValueType resident = e->types[1], *types[] = {&e->types[0], &e->types[1], &resident};
    resident.type = SPARE;
    e->profile.default_sample_type = INUSE_SPACE;
    e->profile.sample_type = types;
    e->sample.value = (int64_t[]){500, 200, 100};
    e->profile.n_sample_type = e->sample.n_value = COUNT_OF(types);
    assert_ok(decode_example(e, &err));
    assert_false(e->out.peak);
    assert_int_equal(profile_total(&e->out.profile, FIELD_INUSE_BYTES), 200);

    e->strings[SPARE] = "censored_allocated_space";
    assert_refused(decode_example(e, &err), ERR_UNSUPPORTED, "tcmalloc's lifetime profile");
}

static void a_deep_stack_is_cut_at_its_root_end(void **state) {
    struct example *e = *state;
    struct err err;
    static uint64_t stack[STACK_MAX_DEPTH];
    for (size_t i = 0; i < COUNT_OF(stack); i++)
        stack[i] = e->stack[i % 2];
    e->sample.location_id = stack;
    e->sample.n_location_id = COUNT_OF(stack);
    assert_ok(decode_example(e, &err));
    const struct stack_table *table = &e->out.profile.stacks;
    const uint32_t *locations = stack_table_stack(table, 0).locations;
    assert_string_equal(table->locations.at[locations[0]].function, "inner");
    assert_string_equal(table->locations.at[locations[STACK_MAX_DEPTH - 1]].function, STACK_CUT_NAME);
}

static void refusals(void **state) {
    struct example *e = *state;
    struct err err;
    e->sample.n_value = 1;
    assert_refused(decode_example(e, &err), ERR_MALFORMED, "1 values for 2 sample types");
    e->stack[1] = 1;
    assert_refused(decode_example(e, &err), ERR_MALFORMED, "no location with the id 1");
    e->strings[BYTES] = "nanoseconds";
    assert_refused(decode_example(e, &err), ERR_UNSUPPORTED, "not a heap profile: it measures alloc_space in nanos");
    e->functions[1].id = e->functions[0].id;
    assert_refused(decode_example(e, &err), ERR_MALFORMED, "used twice");
}

static void every_cut_is_refused(void **state) {
    enum { RECOGNIZABLE_BYTES = 3 };
    struct example *e = *state;
    SCOPED(buf_deinit) struct buf packed = {0};
    struct err err;
    assert_ok(decode_example(e, &err));
    append_gzipped(&packed, buf_bytes(&e->bytes));
    const struct buf *forms[] = {&e->bytes, &packed};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        for (size_t len = RECOGNIZABLE_BYTES; len < forms[i]->len; len++)
            assert_refused(decode_bytes(e, (struct bytes){forms[i]->data, len}, DECODE_DEFAULT_MAX_BYTES, &err),
                           ERR_TRUNCATED, "cut off");
}

static void gzip_in_several_members_and_past_the_limit(void **state) {
    enum { PADDING_BYTES = 1 << 20, FIRST_BYTES = 20 };
    struct example *e = *state;
    SCOPED(buf_deinit) struct buf packed = {0};
    SCOPED(free_scoped) char *padding = calloc(PADDING_BYTES + 1, 1);
    struct err err;
    assert_non_null(padding);
    e->strings[INNER] = memset(padding, 'a', PADDING_BYTES);
    assert_ok(decode_example(e, &err));
    append_gzipped(&packed, (struct bytes){e->bytes.data, FIRST_BYTES});
    append_gzipped(&packed, (struct bytes){e->bytes.data + FIRST_BYTES, e->bytes.len - FIRST_BYTES});
    assert_ok(decode_bytes(e, buf_bytes(&packed), e->bytes.len, &err));
    assert_int_equal(profile_total(&e->out.profile, FIELD_ALLOC_BYTES), 500);
    assert_refused(decode_bytes(e, buf_bytes(&packed), e->bytes.len - 1, &err), ERR_LIMIT, "max-dump-size");
    packed.data[packed.len - sizeof(uint64_t)] ^= 1;
    assert_refused(decode_bytes(e, buf_bytes(&packed), e->bytes.len, &err), ERR_MALFORMED, "gzip data is damaged");
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(names_and_addresses),
        TEST(differences),
        TEST(in_use_alone_without_mappings),
        TEST(refusals),
        TEST(godeltaprof_shows_its_differences),
        TEST(datadog_has_a_period_and_a_live_heap),
        TEST(tcmalloc_has_four_kinds),
        TEST(a_deep_stack_is_cut_at_its_root_end),
        TEST(every_cut_is_refused),
        TEST(gzip_in_several_members_and_past_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
