#include "lib/text/base36.h"
#include "tests/unit/support/check.h"

struct spelling {
    const char *text;
    size_t count;
    uint64_t numbers[6];
};

static void spells(void **state) {
    const struct spelling *row = *state;
    struct err err;
    SCOPED(buf_deinit) struct buf text = {0};
    base36_put_list(&text, row->numbers, row->count);
    buf_u8(&text, '\0');
    assert_string_equal(text.data, row->text);

    SCOPED(vec_scoped) number_list read = {0};
    struct cursor cursor = cursor_over(bytes_of(row->text));
    assert_ok(base36_take_list(&cursor, "a number", UINT64_MAX, &read, &err));
    assert_int_equal(cursor_left(&cursor), 0);
    assert_int_equal(read.len, row->count);
    assert_memory_equal(read.at, row->numbers, row->count * sizeof *read.at);
}

struct refusal {
    const char *text, *message;
    uint64_t max;
};

static void refuses(void **state) {
    const struct refusal *row = *state;
    struct err err;
    SCOPED(vec_scoped) number_list read = {0};
    struct cursor cursor = cursor_over(bytes_of(row->text));
    assert_refused(base36_take_list(&cursor, "a probe", row->max, &read, &err), ERR_MALFORMED, row->message);
}

static void random_lists_come_back(void **state) {
    (void)state;
    struct err err;
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        SCOPED(vec_scoped) number_list list = {0};
        for (size_t runs = random_below(&seed, 8); runs > 0; runs--) {
            uint64_t next = random_next(&seed) >> random_below(&seed, 64);
            for (size_t left = random_below(&seed, round % 10 ? 4 : 3 * BASE36_RUN_MAX); left > 0; left--)
                assert_true(vec_push(&list, next++));
        }
        SCOPED(buf_deinit) struct buf text = {0};
        base36_put_list(&text, list.at, list.len);
        SCOPED(vec_scoped) number_list read = {0};
        struct cursor cursor = cursor_over(buf_bytes(&text));
        assert_ok(base36_take_list(&cursor, "a number", UINT64_MAX, &read, &err));
        assert_int_equal(read.len, list.len);
        assert_memory_equal(read.at, list.at, list.len * sizeof *list.at);
    }
}

#define SPELLS(title, ...) TEST_ROW(title, spells, struct spelling, __VA_ARGS__)
#define REFUSES(title, ...) TEST_ROW(title, refuses, struct refusal, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        SPELLS("no numbers", "/", 0, {0}),
        SPELLS("digits", "0,z,11", 3, {0, 35, 37}),
        SPELLS("runs", "14^4,7^2", 6, {40, 41, 42, 43, 7, 8}),
        SPELLS("repeats and falling numbers", "2,2,1", 3, {2, 2, 1}),
        SPELLS("a run does not wrap", "3w5e11264sgse^2,0", 3, {UINT64_MAX - 1, UINT64_MAX, 0}),
        REFUSES("nothing", "", "expected a probe at the end", 9),
        REFUSES("upper case", "1,A", "expected a probe at \"A\"", 99),
        REFUSES("2^64", "3w5e11264sgsg", "is above 18446744073709551615", UINT64_MAX),
        REFUSES("above the bound", "a", "a probe is above 9", 9),
        REFUSES("a run past the bound", "8^3", "out of range", 9),
        REFUSES("an empty run", "8^0", "out of range", 9),
        REFUSES("a huge run", "0^zzzzzz", "the length of a run is above 1295", UINT64_MAX),
        cmocka_unit_test(random_lists_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
