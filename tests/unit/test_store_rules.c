/* Cases of docs/arithmetic.md that are too rare for the model test to meet, or that it leaves out. */
#include "lib/select/chart.h"
#include "lib/select/processes.h"
#include "tests/unit/support/made_store.h"

#include <stdio.h>

#define MIB (UINT64_C(1) << 20)

static struct made_store begin(void) {
    struct made_store made = made_store_create((struct store_limits){0});
    made_now_ms += 100 * DAY_MS;
    return made;
}

/* The row is for the dump, and lasts until the next call. */
static struct made_dump report(const char *process, int64_t age_ms, uint64_t allocated, uint64_t in_use) {
    static struct made_row row;
    row = (struct made_row){.values = {[FIELD_ALLOC_BYTES] = allocated, [FIELD_INUSE_BYTES] = in_use}};
    return (struct made_dump){.process = process,
                              .source = SOURCE_JEMALLOC,
                              .fields = FIELDS_ALLOC | FIELDS_INUSE,
                              .cumulative = true,
                              .time_ms = made_now_ms - age_ms,
                              .rows = &row,
                              .row_count = 1};
}

static struct receipt push(struct made_store *made, struct made_dump dump) {
    return made_dump_push(made, &dump);
}

static uint64_t total(struct made_store *made, enum field field) {
    struct selection all = SELECTION_INIT;
    all.now_ms = made_now_ms;
    SCOPED(profile_deinit) struct profile sum = made_store_select(made, &all, SELECT_FOR_QUERY, FIELD_BIT(field), NULL);
    return profile_total(&sum, field);
}

static void one_fast_clock_does_not_hide_the_fleet(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = begin();
    for (int i = 0; i <= 100; i++) {
        char name[16];
        snprintf(name, sizeof name, "p%d", i);
        struct made_dump dump = report(name, i < 100 ? SECOND_MS : -5 * MINUTE_MS, 1, MIB);
        dump.interval_ms = MINUTE_MS;
        push(&made, dump);
    }
    assert_int_equal(total(&made, FIELD_INUSE_BYTES), 100 * MIB);
}

static void a_time_far_ahead_is_refused(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = begin();
    struct made_dump dump = report("p", -HOUR_MS - 1, 1, 1);
    struct err err;
    assert_false(made_dump_try(&made, &dump, &(struct receipt){0}, &err));
    assert_non_null(strstr(err.msg, text_of_time(dump.time_ms).s));
    assert_non_null(strstr(err.msg, text_of_time(made_now_ms).s));
    assert_false(push(&made, report("p", -HOUR_MS, 1, 1)).repeat);
}

static void a_process_of_40_and_10_days_ago_is_gone(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = begin();
    push(&made, report("old", 40 * DAY_MS, 1, 100));
    push(&made, report("old", 10 * DAY_MS, 2, 100));
    push(&made, report("new", 0, 1, 7));
    assert_int_equal(total(&made, FIELD_INUSE_BYTES), 7);
}

static void delete_until(struct made_store *made, int64_t until_ms, uint64_t expected) {
    uint64_t deleted;
    struct err err;
    assert_ok(
        store_delete(made->store, &(struct selection){.since_ms = TIME_NONE, .until_ms = until_ms}, &deleted, &err));
    assert_int_equal(deleted, expected);
}

static void deleting_a_report_deletes_its_bytes(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = begin();
    for (uint64_t i = 1; i <= 4; i++)
        push(&made, report("p", (5 - (int64_t)i) * MINUTE_MS, i * 100 * MIB, 1));
    delete_until(&made, made_now_ms - (2 * MINUTE_MS), 2);
    assert_int_equal(total(&made, FIELD_ALLOC_BYTES), 200 * MIB);
    made_store_settle(&made, MINUTE_MS);
    assert_int_equal(total(&made, FIELD_ALLOC_BYTES), 200 * MIB);

    delete_until(&made, made_now_ms, 2);
    made_store_settle(&made, MINUTE_MS);
    push(&made, report("p", 0, 500 * MIB, 1));
    assert_int_equal(total(&made, FIELD_ALLOC_BYTES), 100 * MIB);

    delete_until(&made, made_now_ms + 1, 1);
    made_store_settle(&made, 8 * DAY_MS);
    assert_int_equal(made_store_sql(&made, "SELECT (SELECT count(*) FROM block) + (SELECT count(*) FROM service)"), 0);
}

static void a_reset_counts_whole_though_the_total_has_grown(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = begin();
    struct made_dump dump = report("p", MINUTE_MS, 0, 0);
    dump.rows = (const struct made_row[]){{1, {1, 100}}, {2, {1, 10}}};
    dump.row_count = 2;
    push(&made, dump);
    dump.rows = (const struct made_row[]){{1, {1, 50}}, {2, {1, 500}}};
    dump.time_ms += MINUTE_MS;
    push(&made, dump);
    assert_int_equal(total(&made, FIELD_ALLOC_BYTES), 110 + 550);
}

/* Pods a to e hold 10 to 50 bytes, two on each host. Then b has a peak of 90, and e vanishes. */
static struct made_store five_pods(void) {
    static const char *const names[] = {"a", "b", "c", "d", "e"}, *const hosts[] = {"north", "south", "west"};
    struct made_store made = begin();
    for (uint64_t i = 0; i < COUNT_OF(names); i++) {
        struct made_dump dump = report(names[i], MINUTE_MS, 1, 10 * (i + 1));
        dump.host = hosts[i / 2];
        push(&made, dump);
    }
    struct made_dump peak = report("b", MINUTE_MS / 2, 1, 90);
    peak.peak = true;
    push(&made, peak);
    push(&made, (struct made_dump){.process = "e", .end = END_OUT_OF_MEMORY});
    return made;
}

static bool note_process(void *text, const struct process_row *row, struct err *err) {
    buf_printf(text, "%s@%s:%d:%d ", row->last.process, row->facts.host, (int)row->totals.highest_inuse_bytes,
               row->last.end);
    return buf_ok(text, err);
}

static bool note_profile(void *text, const struct profile_row *row, struct err *err) {
    buf_printf(text, "%s:%d:%d ", row->process, (int)row->totals[FIELD_INUSE_BYTES], row->peak);
    return buf_ok(text, err);
}

static bool note_service(void *text, const struct service_row *row, struct err *err) {
    buf_printf(text, "%d:%d:%d ", (int)row->coverage.profiles, (int)row->vanished, (int)row->out_of_memory);
    return buf_ok(text, err);
}

static bool note_point(void *text, const struct chart_point *point, struct err *err) {
    buf_printf(text, "%s*%zu:%d:%d ", point->group ? point->group : "rest", point->group_count,
               (int)point->totals[FIELD_INUSE_BYTES], (int)point->maximums[FIELD_INUSE_BYTES]);
    return buf_ok(text, err);
}

#define assert_lists(call, expected)                                                                                   \
    do {                                                                                                               \
        SCOPED(buf_deinit) struct buf text = {0};                                                                      \
        assert_ok(call);                                                                                               \
        assert_string_equal(text.data, expected);                                                                      \
    } while (0)

static void ends_peaks_and_hosts_are_listed(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = five_pods();
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    struct selection all = {.since_ms = TIME_NONE, .until_ms = TIME_NONE, .now_ms = made_now_ms};
    struct process_order by_bytes = {.by_total = true, .total = FIELD_INUSE_BYTES};
    struct chart_request by_host = {GROUP_BY_HOST,          .step_ms = TIME_MAX_MS,
                                    .fields = FIELDS_INUSE, .maximums = FIELDS_INUSE,
                                    .most_groups = 1,       .ranked_by = FIELD_INUSE_BYTES};
    struct err err;
    assert_int_equal(total(&made, FIELD_INUSE_BYTES), 10 + 20 + 30 + 40);
    assert_ok(store_reader_open(made.store, NULL, &reader, &err));
    assert_lists(store_list_processes(reader, &all, by_bytes, note_process, &text, &err),
                 "d@south:40:0 c@south:30:0 b@north:90:0 a@north:10:0 e@west:50:3 ");
    by_bytes.standing = true;
    by_bytes.limit = 2;
    assert_lists(store_list_processes(reader, &all, by_bytes, note_process, &text, &err), "d@south:40:0 c@south:30:0 ");
    assert_lists(store_find_peak(reader, &all, note_profile, &text, &err), "b:90:1 ");
    assert_lists(store_list_services(reader, &all, note_service, &text, &err), "5:1:1 ");
    all.until_ms = made_now_ms;
    assert_lists(store_chart(reader, &all, &by_host, note_point, &text, &err), "south*1:70:70 rest*2:80:150 ");
}

/* By its sequence the ending report comes first, so the other stands through its time. */
static void a_process_counts_once_in_a_maximum(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = begin();
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    const struct selection all = {.since_ms = TIME_NONE, .until_ms = made_now_ms, .now_ms = made_now_ms};
    const struct chart_request request = {.step_ms = TIME_MAX_MS, .fields = FIELDS_INUSE, .maximums = FIELDS_INUSE};
    struct err err;
    for (int64_t sequence = 1; sequence <= 2; sequence++) {
        struct made_dump dump = report("p", sequence * SECOND_MS, 1, 10 * (uint64_t)sequence);
        dump.has_sequence = true;
        dump.sequence = (uint64_t)sequence;
        dump.end = sequence == 1 ? END_EXITED : END_NONE;
        push(&made, dump);
    }
    assert_ok(store_reader_open(made.store, NULL, &reader, &err));
    assert_lists(store_chart(reader, &all, &request, note_point, &text, &err), "*1:20:20 ");
}

static bool note_history(void *text, const struct selected_history *history, struct err *err) {
    static const int64_t ages_ms[] = {0, 1000 * MINUTE_MS, (1500 * MINUTE_MS) + 1, 3000 * MINUTE_MS, 3001 * MINUTE_MS};
    SCOPED(vec_scoped) history_points points = {0};
    struct history_point point;
    if (!history_list(history, &points, err))
        return false;
    buf_printf(text, "%s:%zu", history->row->last.process, points.len);
    for (size_t i = 0; i < COUNT_OF(ages_ms); i++) {
        if (!history_find(history, made_now_ms - ages_ms[i], &point, err))
            return false;
        buf_printf(text, " %d", point.id ? (int)((made_now_ms - point.time_ms) / MINUTE_MS) : -1);
    }
    return buf_ok(text, err);
}

/* It reports each minute, but not between 900 and 1,100 minutes ago, and its last report ends it. */
static void a_history_gives_the_newest_report_by_any_time(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = begin();
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    const struct selection all = SELECTION_INIT;
    struct err err;
    push(&made, report("short", 0, 1, 1));
    for (int64_t age = 3000; age >= 800; age -= age == 1100 ? 200 : age > 1520 ? 20 : 1) {
        struct made_dump dump = report("long", age * MINUTE_MS, 1, 1);
        dump.end = age == 800 ? END_EXITED : END_NONE;
        push(&made, dump);
    }
    assert_ok(store_reader_open(made.store, NULL, &reader, &err));
    assert_lists(store_list_histories(reader, &all, 2, note_history, &text, &err), "long:595 801 1100 1501 3000 -1");
}

static void sums_can_keep_to_one_build_and_to_long_runs(void **state) {
    enum { RUNS = 48 };
    (void)state;
    SCOPED(made_store_close) struct made_store made = begin();
    for (uint64_t run = 0; run < RUNS; run++) {
        struct made_row row = {.values = {1, 1, [FIELD_LIFETIME_MS] = run % 3 * 150 * SECOND_MS}};
        push(&made, (struct made_dump){.build = 1 + (run < 8),
                                       .fields = FIELDS_CLANG,
                                       .position = run,
                                       .rows = &row,
                                       .row_count = 1,
                                       .process = "p"});
    }
    for (int compacted = 0; compacted < 2; compacted++, made_store_settle(&made, HOUR_MS)) {
        const struct {
            int64_t min_life_ms;
            uint8_t build;
            uint64_t runs;
        } cases[] = {{0, 0, RUNS}, {200 * SECOND_MS, 0, RUNS / 3}, {SECOND_MS, 0, RUNS * 2 / 3}, {0, 2, 8}, {0, 3, 0}};
        assert_int_equal(made_store_count(&made).partials > 0, compacted);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            struct selection selection = SELECTION_INIT;
            selection.min_life_ms = cases[i].min_life_ms;
            selection.build = build_id_of(&cases[i].build, cases[i].build != 0);
            SCOPED(profile_deinit) struct profile sum =
                made_store_select(&made, &selection, SELECT_FOR_COMPILER, FIELDS_CLANG, NULL);
            assert_int_equal(profile_total(&sum, FIELD_ALLOC_BYTES), cases[i].runs);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_fast_clock_does_not_hide_the_fleet),
        cmocka_unit_test(a_time_far_ahead_is_refused),
        cmocka_unit_test(a_process_of_40_and_10_days_ago_is_gone),
        cmocka_unit_test(deleting_a_report_deletes_its_bytes),
        cmocka_unit_test(a_reset_counts_whole_though_the_total_has_grown),
        cmocka_unit_test(ends_peaks_and_hosts_are_listed),
        cmocka_unit_test(a_process_counts_once_in_a_maximum),
        cmocka_unit_test(a_history_gives_the_newest_report_by_any_time),
        cmocka_unit_test(sums_can_keep_to_one_build_and_to_long_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
