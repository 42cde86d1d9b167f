#include "lib/base/buf.h"
#include "lib/text/bolt.h"
#include "tests/unit/support/check.h"

#include <inttypes.h>

/* The caller frees the result. */
static struct buf converted(struct bytes text, bool compact) {
    struct err err;
    struct bolt_summary summary;
    char *data = NULL;
    size_t len = 0;
    FILE *out = open_memstream(&data, &len);
    assert_non_null(out);
    assert_ok(bolt_convert((struct text_input){.head = text}, compact, out, &summary, &err));
    assert_int_equal(fclose(out), 0);
    return (struct buf){.data = (uint8_t *)data, .len = len};
}

static const char example_yaml[] = "---\n"
                                   "header:\n"
                                   "  profile-version: 1\n"
                                   "  binary-name:     \"caf\u00e9\\\"\\x01\"\n"
                                   "  profile-flags:   [ lbr ]\n"
                                   "  a-key-of-a-later-release: ''\n"
                                   "functions:\n"
                                   "  - name:            'it''s/1'\n"
                                   "    nblocks:         1\n"
                                   "    blocks:\n"
                                   "      - bid:             0\n"
                                   "        succ:            [ { bid: 4, cnt: 0 }, { bid: 1, cnt: 0 } ]\n"
                                   "        probes:          [ { blk: [ 1, 2, 3 ], ids: [ 18 ] }, { ids: [ 40, 41, 42, "
                                   "43 ] }, { blk: [ 6 ] }, {  } ]\n"
                                   "    inline_tree:     [ { g: 36 }, { g: 0, cs: 17 }, { p: 1, cs: 2 }, {  } ]\n"
                                   "pseudo_probe_desc:\n"
                                   "  gs:              [ 0xFFFFFFFFFFFFFFFF, 0xA ]\n"
                                   "  gh:              [ 0, 1 ]\n"
                                   "  hs:              [  ]\n"
                                   "...\n";

static const char example_compact[] = "---\n"
                                      "bolt-compact: 1\n"
                                      "header:\n"
                                      "  profile-version: 1\n"
                                      "  binary-name: \"caf\u00e9\\\"\\x01\"\n"
                                      "  profile-flags: [lbr]\n"
                                      "  a-key-of-a-later-release: ''\n"
                                      "functions:\n"
                                      "  - name: 'it''s/1'\n"
                                      "    nblocks: 1\n"
                                      "    blocks:\n"
                                      "      - bid: 0\n"
                                      "        succ: [{bid: 4, cnt: 0}, {bid: 1, cnt: 0}]\n"
                                      "        probes: 1^3_i _14^4 6 _\n"
                                      "    inline_tree: 10 0__h _1_2 _\n"
                                      "pseudo_probe_desc:\n"
                                      "  gs: 3w5e11264sgsf,a\n"
                                      "  gh: 0^2\n"
                                      "  hs: /\n"
                                      "end: complete\n"
                                      "...\n";

static void either_form_becomes_either(void **state) {
    (void)state;
    const char *const forms[] = {example_yaml, example_compact};
    for (size_t i = 0; i < 4; i++) {
        SCOPED(buf_deinit) struct buf text = converted(bytes_of(forms[i / 2]), i % 2);
        assert_string_equal(text.data, forms[i % 2]);
    }
}

static void scalars_that_the_layout_would_change_are_quoted(void **state) {
    (void)state;
    SCOPED(buf_deinit) struct buf text = converted(bytes_of("header: [-,{a}]"), false);
    assert_string_equal(text.data, "---\nheader:          [ \"-\", { a: \"\" } ]\n...\n");
}

static void put_list(struct buf *text, const char *key, bool hexadecimal, uint64_t *seed) {
    buf_printf(text, "%s[ ", key);
    uint64_t number = 0;
    for (size_t i = 0, count = random_below(seed, random_below(seed, 8) ? 4 : 90); i < count; i++) {
        number = random_below(seed, 2) ? number + 1 : random_next(seed) >> random_below(seed, 64);
        buf_printf(text, hexadecimal ? "%s0x%" PRIX64 : "%s%" PRIu64, i ? ", " : "", number);
    }
    buf_printf(text, " ]");
}

static void put_rows(struct buf *text, bool probes, uint64_t *seed) {
    static const char *const keys[][3] = {{"g: ", "p: ", "cs: "}, {"blk: ", "ids: ", NULL}};
    buf_printf(text, probes ? "    probes:          [ " : "    inline_tree:     [ ");
    for (size_t row = 0, rows = random_below(seed, 12); row < rows; row++) {
        buf_printf(text, row ? ", { " : "{ ");
        for (size_t i = 0, cells = 0; i < 3 && keys[probes][i]; i++) {
            if (random_below(seed, 3) == 0)
                continue;
            buf_printf(text, "%s%s", cells++ ? ", " : "", keys[probes][i]);
            if (probes)
                put_list(text, "", false, seed);
            else
                buf_printf(text, "%" PRIu64, random_next(seed) >> random_below(seed, 64));
        }
        buf_printf(text, " }");
    }
    buf_printf(text, " ]\n");
}

static void random_profiles_come_back(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t seed = round;
        SCOPED(buf_deinit) struct buf original = {0};
        buf_printf(&original, "---\nfunctions:\n  - name:            main\n");
        put_rows(&original, true, &seed);
        put_rows(&original, false, &seed);
        put_list(&original, "pseudo_probe_desc:\n  gs:              ", true, &seed);
        put_list(&original, "\n  gh:              ", false, &seed);
        buf_printf(&original, "\n...\n");
        SCOPED(buf_deinit) struct buf compact = converted(buf_bytes(&original), true);
        SCOPED(buf_deinit) struct buf restored = converted(buf_bytes(&compact), false);
        assert_string_equal(restored.data, original.data);
    }
}

static bool check(struct bytes text, struct err *err) {
    struct bolt_summary summary;
    return bolt_convert((struct text_input){.head = text}, false, NULL, &summary, err);
}

static void every_cut_is_noticed(void **state) {
    (void)state;
    struct err err;
    for (size_t len = 0; len < strlen(example_compact) - strlen("\n...\n"); len++)
        assert_false(check((struct bytes){(const uint8_t *)example_compact, len}, &err));
}

struct refusal {
    const char *text, *message;
};

static void refuses(void **state) {
    const struct refusal *row = *state;
    struct err err;
    assert_refused(check(bytes_of(row->text), &err), ERR_MALFORMED, row->message);
}

#define REFUSES(text, message) TEST_ROW(message, refuses, struct refusal, "header:\n  " text, message)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(either_form_becomes_either),
        cmocka_unit_test(scalars_that_the_layout_would_change_are_quoted),
        cmocka_unit_test(random_profiles_come_back),
        cmocka_unit_test(every_cut_is_noticed),
        REFUSES("probes: [ { blx: 3 } ]", "line 2: unknown key \"blx\" in a group of probes"),
        REFUSES("probes: [ { blk: 3 } ]", "line 2: blk must be a list"),
        REFUSES("probes: 1_2_3", "line 2: probes: expected a space at \"_3\""),
        REFUSES("inline_tree: 1^2", "line 2: inline_tree: g must be one number"),
        REFUSES("a: 1\nend: complete", "line 3: this ends the compact form"),
        REFUSES("gs: 1 2", "line 2: gs: expected a comma"),
        REFUSES("deep: [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "line 2: nested deeper than 32"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
