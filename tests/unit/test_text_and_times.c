#include "lib/base/times.h"
#include "lib/base/vec.h"
#include "tests/unit/support/check.h"

#define NOW_MS INT64_C(1772366400000) /* 2026-03-01T12:00:00Z */

static void reads_times(void **state) {
    static const struct {
        const char *text;
        int64_t ms;
    } rows[] = {
        {"2026-03-01T12:00:00Z", NOW_MS},
        {"2026-03-01t12:00:00z", NOW_MS},
        {"2026-03-01 13:30:00+01:30", NOW_MS},
        {"2026-03-01T07:00:00.123456789-05:00", NOW_MS + 123},
        {"2026-03-01T12:00:00.5Z", NOW_MS + 500},
        {"2026-03-01 12:00:00 UTC", NOW_MS},
        {"2026-03-01 12:00 utc", NOW_MS},
        {"2026-03-01 13:00 +01:00", NOW_MS},
        {"2026-03-01", NOW_MS - (12 * HOUR_MS)},
        {"1772366400", NOW_MS},
        {" 1772366400.25 ", NOW_MS + 250},
        {"0", 0},
        {"now", NOW_MS},
        {"2h", NOW_MS - (2 * HOUR_MS)},
        {"1h30m", NOW_MS - (90 * MINUTE_MS)},
        {"99999d", 0},
    };
    struct err err;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        int64_t ms;
        assert_ok(time_parse(rows[i].text, NOW_MS, &ms, &err));
        assert_int_equal(ms, rows[i].ms);
    }
}

static void refuses_unclear_times(void **state) {
    static const char *const texts[] = {"",
                                        "yesterday",
                                        "01/02/2026",
                                        "2026-02-30",
                                        "2026-13-01",
                                        "2026-03-01T12:00:00",
                                        "2026-03-01T25:00:00Z",
                                        "-5",
                                        "2x",
                                        "1e9",
                                        "2026-03-01x",
                                        "2026-03-01 12:00",
                                        "2026-03-01 12:00 UTC+1",
                                        "2026-03-01 12:00.5Z"};
    struct err err;
    int64_t ms;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_refused(time_parse(texts[i], NOW_MS, &ms, &err), ERR_USAGE, "is not a time");
    assert_refused(time_parse("1772366400000", NOW_MS, &ms, &err), ERR_USAGE, "Unix time counts seconds");
}

static void writes_times_that_read_back(void **state) {
    uint64_t seed = 1;
    struct err err;
    (void)state;
    assert_string_equal(text_of_time(NOW_MS).s, "2026-03-01T12:00:00Z");
    for (int i = 0; i < 1000; i++) {
        int64_t ms = (int64_t)random_below(&seed, TIME_MAX_MS), read;
        assert_ok(time_parse(text_of_time(ms).s, 0, &read, &err));
        assert_int_equal(read, ms);
    }
}

static void reads_durations_and_sizes(void **state) {
    struct err err;
    int64_t ms;
    uint64_t bytes;
    (void)state;
    assert_ok(duration_parse("1.5h", &ms, &err));
    assert_int_equal(ms, 90 * MINUTE_MS);
    assert_ok(duration_parse("10 min", &ms, &err));
    assert_int_equal(ms, 10 * MINUTE_MS);
    assert_ok(duration_parse("30", &ms, &err));
    assert_int_equal(ms, 30 * SECOND_MS);
    assert_refused(duration_parse("3M", &ms, &err), ERR_USAGE, "not a duration");
    assert_refused(duration_parse("1,5h", &ms, &err), ERR_USAGE, "not a duration");
    assert_refused(duration_parse("99999999999999w", &ms, &err), ERR_USAGE, "not a duration");
    assert_ok(text_to_size("1.5GiB", &bytes, &err));
    assert_int_equal(bytes, 3U << 29);
    assert_ok(text_to_size("200 MB", &bytes, &err));
    assert_int_equal(bytes, 200000000);
    assert_ok(text_to_size("64k", &bytes, &err));
    assert_int_equal(bytes, 65536);
    assert_refused(text_to_size("99999999T", &bytes, &err), ERR_USAGE, "not a size");
    assert_refused(text_to_u64("18446744073709551616", &bytes, &err), ERR_USAGE, "not a whole number");
    assert_refused(text_to_u64("-1", &bytes, &err), ERR_USAGE, "not a whole number");
}

static void shows_numbers(void **state) {
    (void)state;
    assert_string_equal(text_of_bytes(512).s, "512 B");
    assert_string_equal(text_of_bytes(1536).s, "1.50 KiB");
    assert_string_equal(text_of_bytes(-(1 << 20) + 1).s, "-1.00 MiB");
    assert_string_equal(text_of_count(UINT64_MAX).s, "18,446,744,073,709,551,615");
    assert_string_equal(text_of_many(1, "dump").s, "1 dump");
    assert_string_equal(text_of_many(1000, "process").s, "1,000 processes");
    assert_string_equal(text_of_duration(1500).s, "1.5 s");
}

static void escapes_what_a_terminal_would_obey(void **state) {
    (void)state;
    SCOPED(free_scoped) char *escaped = text_escaped("a\033[2J\n\xc2\x9b\xff caf\xc3\xa9 \xed\xa0\x80\xc0\xaf\xe2");
    assert_string_equal(escaped, "a\\x1b[2J\\x0a\\xc2\\x9b\\xff caf\xc3\xa9 \\xed\\xa0\\x80\\xc0\\xaf\\xe2");
    SCOPED(free_scoped) char *all = text_escaped("\1\2");
    assert_string_equal(all, "\\x01\\x02");
    assert_true(text_is_plain("std::vector<\xf0\x9f\x93\xa6>"));
    assert_false(text_is_plain("tab\t"));
}

static void splits_lines_however_saved(void **state) {
    static const char *const expected[] = {"one", "", "three"};
    struct lines lines = lines_over(bytes_of("\xef\xbb\xbfone\r\n\nthree"));
    struct bytes line;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_true(lines_next(&lines, &line));
        assert_int_equal(lines.number, i + 1);
        assert_int_equal(line.len, strlen(expected[i]));
        assert_memory_equal(line.data, expected[i], line.len);
    }
    assert_false(lines_next(&lines, &line));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_times),
        cmocka_unit_test(refuses_unclear_times),
        cmocka_unit_test(writes_times_that_read_back),
        cmocka_unit_test(reads_durations_and_sizes),
        cmocka_unit_test(shows_numbers),
        cmocka_unit_test(escapes_what_a_terminal_would_obey),
        cmocka_unit_test(splits_lines_however_saved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
