#include "lib/profile/guid.h"
#include "lib/profile/profile.h"
#include "lib/wire/wire.h"
#include "tests/unit/support/check.h"

static void add(struct profile *profile, const char *build, const uint64_t *addresses, size_t depth, field_set fields,
                uint64_t value) {
    struct err err;
    struct build_id id = build_id_of(build, strlen(build));
    uint32_t locations[8];
    uint64_t values[FIELD_COUNT];
    for (size_t i = 0; i < FIELD_COUNT; i++)
        values[i] = value;
    for (size_t i = 0; i < depth; i++) {
        struct location location = {.address = addresses[i]};
        assert_ok(stack_table_add_module(&profile->stacks, &id, "", &location.module, &err));
        assert_ok(stack_table_add_location(&profile->stacks, &location, &locations[i], &err));
    }
    assert_ok(profile_add(profile, (struct stack){locations, depth}, fields, values, &err));
}

static void hashes_depend_on_content_alone(void **state) {
    SCOPED(profile_deinit) struct profile a = {0}, b = {0};
    (void)state;
    add(&a, "one", (uint64_t[]){1, 2}, 2, FIELDS_ALLOC, 1);
    add(&b, "two", (uint64_t[]){1, 2}, 2, FIELDS_ALLOC, 1);
    add(&b, "one", (uint64_t[]){2, 1}, 2, FIELDS_ALLOC, 1);
    add(&b, "one", (uint64_t[]){1, 2}, 2, FIELDS_ALLOC, 1);
    add(&b, "one", NULL, 0, FIELDS_ALLOC, 1);
    assert_int_equal(b.rows, 4);
    for (size_t i = 0; i < b.rows; i++)
        assert_int_equal(hash128_equal(a.stacks.stack_hashes.at[0], b.stacks.stack_hashes.at[i]), i == 2);
}

static void merges_each_field_by_its_rule(void **state) {
    SCOPED(profile_deinit) struct profile a = {0}, b = {0};
    struct err err;
    (void)state;
    add(&a, "one", (uint64_t[]){7}, 1, FIELDS_ALLOC, UINT64_MAX - 1);
    add(&a, "one", (uint64_t[]){8}, 1, FIELDS_ALLOC, 1);
    add(&b, "one", (uint64_t[]){7}, 1, FIELDS_MEMPROF, 5);
    add(&b, "one", (uint64_t[]){7}, 1, FIELDS_MEMPROF, 9);
    assert_ok(profile_merge(&a, &b, &err));
    assert_int_equal(a.rows, 2);
    assert_int_equal(a.columns[FIELD_ALLOC_BYTES][0], UINT64_MAX);
    assert_int_equal(a.columns[FIELD_LIFETIME_MS][0], 14);
    assert_int_equal(a.columns[FIELD_MIN_SIZE][0], 5);
    assert_int_equal(a.columns[FIELD_MAX_SIZE][0], 9);
    assert_int_equal(a.columns[FIELD_MIN_SIZE][1], field_identity(FIELD_MIN_SIZE));
    assert_null(a.columns[FIELD_INUSE_BYTES]);
}

static void keeps_the_least_path_of_a_build(void **state) {
    SCOPED(stack_table_deinit) struct stack_table table = {0};
    struct build_id build = build_id_of("id", 2);
    struct err err;
    uint32_t id;
    (void)state;
    static const char *const paths[] = {"", "/b", "/a", "/c", ""};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_ok(stack_table_add_module(&table, &build, paths[i], &id, &err));
    assert_int_equal(table.modules.len, 1);
    assert_string_equal(table.modules.at[0].path, "/a");
}

static void computes_guids_as_llvm_does(void **state) {
    (void)state;
    assert_int_equal(guid_of("main"), 0xdb956436e78dd5faU);
    assert_int_equal(guid_of_canonical("f.__uniq.5.part.1.llvm.9"), guid_of("f.__uniq.5"));
    assert_int_equal(guid_of_canonical("f.llvm.9.cold.1"), guid_of("f.llvm.9.cold.1"));
    assert_int_equal(guid_of_canonical("f.memprof.1"), guid_of("f.memprof.1"));
}

static void checks_names(void **state) {
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    struct err err;
    (void)state;
    assert_refused(service_check("../up", &err), ERR_USAGE, "dot");
    assert_ok(service_check("team/../up", &err));
    assert_string_equal(service_file_name("a/../b%2F%25 100%").s, "a%2F..%2Fb%252F%2525 100%");
    assert_string_equal(service_of_file_name("a%2F..%2Fb%252F%2525 100%").s, "a/../b%2F%25 100%");
    assert_refused(service_check("..", &err), ERR_USAGE, "dot");
    assert_refused(service_check("a\nb", &err), ERR_USAGE, "control character");
    assert_refused(service_check("", &err), ERR_USAGE, "empty");
    assert_ok(envelope_add_label_text(&envelope, " zone = eu=1 ", &err));
    assert_ok(envelope_add_label_text(&envelope, "zone=eu=1", &err));
    assert_ok(envelope_add_label_text(&envelope, "absent=", &err));
    assert_refused(envelope_add_label_text(&envelope, "zone=us", &err), ERR_USAGE, "twice");
    assert_refused(envelope_add_label_text(&envelope, "zone", &err), ERR_USAGE, "KEY=VALUE");
    assert_int_equal(envelope.labels.len, 1);
    assert_string_equal(envelope.labels.at[0].value, "eu=1");
    for (uint64_t i = 1; i < LABELS_MAX; i++)
        assert_ok(envelope_add_label(&envelope, text_of_count(i).s, "x", &err));
    assert_refused(envelope_add_label(&envelope, "more", "x", &err), ERR_LIMIT, "64");
}

static void carries_an_envelope_over_the_wire(void **state) {
    SCOPED(envelope_deinit) struct envelope sent = ENVELOPE_INIT, got = ENVELOPE_INIT;
    SCOPED(wire_envelope_deinit) struct wire_envelope wire = {0};
    SCOPED(buf_deinit) struct buf bytes = {0};
    struct build_id build = build_id_of("id", 2);
    struct err err;
    (void)state;
    sent.has_sequence = true; /* a stated 0 is not the same as none */
    sent.time_ms = 0;
    assert_ok(envelope_set_service(&sent, "shop", &err) && envelope_add_label(&sent, "b", "2", &err) &&
              envelope_add_label(&sent, "a", "1", &err) && envelope_add_mapped_file(&sent, "/x\xff", &build, &err) &&
              wire_envelope_init(&wire, &sent, &err));
    wire_append(&bytes, &wire.message.base);
    Memprofd__Envelope *message =
        memprofd__envelope__unpack(NULL, load_u32le(bytes.data), bytes.data + WIRE_LENGTH_BYTES);
    assert_ok(wire_read_envelope(message, &got, &err));
    memprofd__envelope__free_unpacked(message, NULL);
    assert_true(got.has_sequence);
    assert_int_equal(got.time_ms, 0);
    assert_int_equal(got.file_time_ms, TIME_NONE);
    assert_string_equal(got.labels.at[0].key, "a");
    assert_string_equal(got.mapped_files.at[0].path, "/x\xff");
    assert_int_equal(build_id_compare(&got.mapped_files.at[0].build_id, &build), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hashes_depend_on_content_alone),
        cmocka_unit_test(merges_each_field_by_its_rule),
        cmocka_unit_test(keeps_the_least_path_of_a_build),
        cmocka_unit_test(computes_guids_as_llvm_does),
        cmocka_unit_test(checks_names),
        cmocka_unit_test(carries_an_envelope_over_the_wire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
