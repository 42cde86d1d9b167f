/* Partials: that answers use them, that none is written from a view that has gone stale, and that verify finds damage.
 * test_store_model.c shows that they change no answer. */
#include "lib/select/chart.h"
#include "lib/select/partial.h"
#include "lib/store/aggregates/timeline.h"
#include "lib/store/db/state.h"
#include "tests/unit/support/made_store.h"

#include <stdio.h>

enum { PROCESSES = 4, BATCH = 200 };
#define INTERVAL_MS MINUTE_MS

/* Every report holds 100 bytes, and has allocated one byte more than the one before. */
static struct made_dump report_of(unsigned process, int64_t round, struct made_row *row) {
    static const char *const names[PROCESSES] = {"a", "b", "c", "d"};
    *row = (struct made_row){process, {1, (uint64_t)round + 1, 1, 100}};
    return (struct made_dump){.process = names[process],
                              .labels = {process % 2 ? "zone=odd" : "zone=even", "env=prod"},
                              .source = SOURCE_JEMALLOC,
                              .fields = FIELDS_ALLOC | FIELDS_INUSE,
                              .cumulative = true,
                              .time_ms = MADE_EPOCH_MS + (round * INTERVAL_MS) + process,
                              .rows = row,
                              .row_count = 1};
}

static void send_rounds(struct made_store *made, int64_t first, int64_t end) {
    struct pending_dump *dumps[BATCH];
    struct err err;
    for (int64_t at = first * PROCESSES; at < end * PROCESSES;) {
        size_t count = 0;
        for (; count < BATCH && at < end * PROCESSES; at++) {
            struct made_row row;
            struct made_dump dump = report_of(at % PROCESSES, at / PROCESSES, &row);
            assert_ok(made_dump_prepare(made, &dump, &dumps[count++], &err));
        }
        ingest_commit(made->store, dumps, count);
        while (count-- > 0) {
            assert_ok(ingest_outcome(dumps[count], &(struct receipt){0}, &err));
            pending_dump_destroy(dumps[count]);
        }
    }
}

static struct made_store store_of_the_past(int64_t rounds) {
    struct made_store made = made_store_create((struct store_limits){0});
    made_now_ms += 10 * DAY_MS;
    send_rounds(&made, 0, rounds);
    return made;
}

typedef int trace_fn(unsigned event, void *context, void *statement, void *detail);

/* A store hands out the reader that was closed last. */
static void trace_next_reader(struct made_store *made, unsigned events, trace_fn *trace, void *context) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    struct err err;
    assert_ok(store_reader_open(made->store, NULL, &reader, &err));
    sqlite3_trace_v2(reader->db.handle, events, trace, context);
}

static int count_block(unsigned event, void *blocks, void *statement, void *detail) {
    (void)event, (void)detail;
    const char *sql = sqlite3_sql(statement);
    *(uint64_t *)blocks += strstr(sql, "SELECT data FROM block") || strstr(sql, "SELECT data FROM partial");
    return 0;
}

struct reading {
    uint64_t blocks, total;
};

static struct reading read_total(struct made_store *made, struct selection selection, const char *where,
                                 enum field field) {
    struct reading reading = {0};
    struct err err;
    assert_ok(!where || selection_add_where(&selection, where, &err));
    trace_next_reader(made, SQLITE_TRACE_STMT, count_block, &reading.blocks);
    SCOPED(profile_deinit) struct profile sum =
        made_store_select(made, &selection, SELECT_FOR_QUERY, FIELD_BIT(field), NULL);
    trace_next_reader(made, 0, NULL, NULL);
    selection_deinit(&selection);
    reading.total = profile_total(&sum, field);
    return reading;
}

#define assert_reading(call, most_blocks, expected)                                                                    \
    do {                                                                                                               \
        struct reading got = call;                                                                                     \
        assert_int_equal(got.total, expected);                                                                         \
        assert_in_range(got.blocks, 1, most_blocks);                                                                   \
    } while (0)

/* So many rounds also fill more than one chunk of each process. */
static void a_long_range_takes_few_blocks(void **state) {
    enum { ROUNDS = 1200, FEW = 8 };
    (void)state;
    SCOPED(made_store_close) struct made_store made = store_of_the_past(ROUNDS);
    const struct selection range = {.since_ms = MADE_EPOCH_MS + HOUR_MS, .until_ms = MADE_EPOCH_MS + (18 * HOUR_MS)};
    struct selection process = range;
    process.process = "b";
    assert_reading(read_total(&made, (struct selection)SELECTION_INIT, NULL, FIELD_ALLOC_BYTES), PROCESSES,
                   ROUNDS * PROCESSES);
    assert_true(read_total(&made, range, NULL, FIELD_INUSE_BYTES).blocks > ROUNDS);
    made_store_settle(&made, MINUTE_MS);
    assert_reading(read_total(&made, range, NULL, FIELD_INUSE_BYTES), FEW, 100 * PROCESSES);
    assert_reading(read_total(&made, range, "zone=odd", FIELD_INUSE_BYTES), 2 * FEW, 100 * PROCESSES / 2);
    assert_reading(read_total(&made, process, NULL, FIELD_INUSE_BYTES), FEW, 100);
    assert_in_range(made_store_sql(&made, "SELECT count(*) FROM chunk"), 2 * PROCESSES, 3 * PROCESSES);
    assert_string_equal(made_store_problems(&made), "");
}

static bool note_point(void *text, const struct chart_point *point, struct err *err) {
    buf_printf(text, "%s:%d:%d:%d ", point->group, (int)point->totals[FIELD_ALLOC_BYTES],
               (int)point->totals[FIELD_INUSE_BYTES], (int)point->maximums[FIELD_INUSE_BYTES]);
    return buf_ok(text, err);
}

/* Of the second and third hour. */
static void assert_chart(struct made_store *made, const char *where, const char *by, const char *expected) {
    SCOPED(selection_deinit) struct selection selection = {.since_ms = MADE_EPOCH_MS + HOUR_MS,
                                                           .until_ms = MADE_EPOCH_MS + (3 * HOUR_MS)};
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    SCOPED(buf_deinit) struct buf text = {0};
    struct chart_request request = {by ? GROUP_BY_LABELS : GROUP_BY_NOTHING, by, HOUR_MS,
                                    .fields = FIELDS_ALLOC | FIELDS_INUSE, .maximums = FIELDS_INUSE};
    struct err err;
    assert_ok((!where || selection_add_where(&selection, where, &err)) &&
              store_reader_open(made->store, NULL, &reader, &err) &&
              store_chart(reader, &selection, &request, note_point, &text, &err));
    assert_string_equal(text.data, expected);
}

/* A peak of 150 bytes comes late. At the end the reports are destroyed, to show that none of them is read. */
static void a_chart_takes_stored_totals(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = store_of_the_past(200);
    struct made_row row;
    struct made_dump peak = report_of(0, 150, &row);
    made_store_settle(&made, MINUTE_MS);
    assert_chart(&made, NULL, NULL, ":240:400:400 :240:400:400 ");
    peak.peak = true;
    peak.time_ms += SECOND_MS;
    row.values[FIELD_INUSE_BYTES] = 150;
    made_dump_push(&made, &peak);
    assert_chart(&made, NULL, NULL, ":240:400:400 :240:400:450 ");
    made_store_settle(&made, MINUTE_MS);
    made_store_sql(&made, "UPDATE chunk SET data = x'00'");
    assert_chart(&made, NULL, NULL, ":240:400:400 :240:400:450 ");
    assert_chart(&made, "env=prod", NULL, ":240:400:400 :240:400:450 ");
    assert_chart(&made, NULL, "env", "prod:240:400:400 prod:240:400:450 ");
}

static void delete_rounds(struct made_store *made, int64_t first, int64_t end) {
    const struct selection rounds = {.since_ms = MADE_EPOCH_MS + (first * INTERVAL_MS),
                                     .until_ms = MADE_EPOCH_MS + (end * INTERVAL_MS)};
    struct err err;
    assert_ok(store_delete(made->store, &rounds, &(uint64_t){0}, &err));
    made_store_settle(made, MINUTE_MS);
}

/* The chunks span the second hour once it is empty. The service goes, and the next one gets its id. */
static void no_totals_outlive_their_reports(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = store_of_the_past(200);
    made_store_settle(&made, MINUTE_MS);
    delete_rounds(&made, 59, 121);
    delete_rounds(&made, 0, 59);
    delete_rounds(&made, 121, 200);
    assert_int_equal(made_store_count(&made).services, 0);
    int64_t left = made_store_sql(&made, "SELECT count(*) FROM partial");
    send_rounds(&made, 0, 200);
    assert_chart(&made, NULL, NULL, ":240:400:400 :240:400:400 ");
    assert_int_equal(left, 0);
}

static bool note_highest(void *highest, const struct chart_point *point, struct err *err) {
    (void)err;
    *(uint64_t *)highest = point->maximums[TOTAL_OF_MEMORY(MEMORY_RESIDENT)];
    return true;
}

static uint64_t highest_resident(struct made_store *made) {
    const field_set resident = FIELD_BIT(TOTAL_OF_MEMORY(MEMORY_RESIDENT));
    SCOPED(selection_deinit) struct selection selection = SELECTION_INIT;
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    struct chart_request request = {.step_ms = DAY_MS, .fields = resident, .maximums = resident};
    uint64_t highest = 0;
    struct err err;
    assert_ok(selection_add_where(&selection, "env=prod", &err) &&
              store_reader_open(made->store, NULL, &reader, &err) &&
              store_chart(reader, &selection, &request, note_highest, &highest, &err));
    return highest;
}

static void report_resident(struct made_store *made, int64_t round, bool peak, uint64_t bytes) {
    struct made_row row;
    struct made_dump dump = report_of(0, round, &row);
    dump.process = "sampled";
    dump.peak = peak;
    dump.memory = (struct memory_figures){.known = 1 << MEMORY_RESIDENT, .bytes[MEMORY_RESIDENT] = bytes};
    made_dump_push(made, &dump);
}

static void totals_have_a_figure_that_only_a_peak_brings(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = store_of_the_past(20);
    report_resident(&made, 9, true, 900);
    report_resident(&made, 10, false, 500);
    made_store_settle(&made, MINUTE_MS);
    assert_int_equal(highest_resident(&made), 900);
}

/* So many processes take compaction more than one step, and their label comes last. */
static void totals_have_a_figure_that_comes_during_compaction(void **state) {
    enum { MANY = 520, EACH = 15 };
    (void)state;
    SCOPED(made_store_close) struct made_store made = store_of_the_past(0);
    static struct pending_dump *dumps[MANY * EACH];
    struct err err;
    for (size_t i = 0; i < COUNT_OF(dumps); i++) {
        char name[16];
        struct made_row row;
        struct made_dump dump = report_of(0, 0, &row);
        snprintf(name, sizeof name, "p%zu", i / EACH);
        dump.process = name;
        dump.time_ms += (int64_t)(i % EACH);
        assert_ok(made_dump_prepare(&made, &dump, &dumps[i], &err));
    }
    ingest_commit(made.store, dumps, COUNT_OF(dumps));
    for (size_t i = 0; i < COUNT_OF(dumps); i++)
        pending_dump_destroy(dumps[i]);
    for (made_now_ms += MINUTE_MS; !made_store_count(&made).partials;)
        assert_ok(store_maintain(made.store, made_now_ms, &(int64_t){0}, &err));
    assert_non_null(made.store->compaction);
    struct made_row row;
    struct made_dump brief = report_of(0, 0, &row);
    brief.interval_ms = SECOND_MS;
    brief.memory = (struct memory_figures){.known = 1 << MEMORY_RESIDENT, .bytes[MEMORY_RESIDENT] = 500};
    made_dump_push(&made, &brief);
    made_store_settle(&made, MINUTE_MS);
    assert_int_equal(highest_resident(&made), 500);
}

static void a_coverage_with_profiles_but_no_times_is_refused(void **state) {
    (void)state;
    SCOPED(buf_deinit) struct buf bytes = {0};
    struct coverage coverage = {.profiles = 1, .first_ms = TIME_NONE};
    code_coverage(&(struct coder){.out = &bytes}, &coverage);
    struct coder c = coder_reading(buf_bytes(&bytes));
    code_coverage(&c, &coverage);
    assert_true(c.failed);
}

static void slices_cover_all_time_and_share_the_reports(void **state) {
    uint64_t random = 1;
    (void)state;
    for (int i = 0; i < 200; i++) {
        int64_t first_ms = MADE_EPOCH_MS + (int64_t)random_below(&random, DAY_MS), end_ms = 0;
        int64_t span_ms = (int64_t)random_below(&random, UINT64_C(1) << (i % 36));
        uint64_t reports = random_below(&random, 40 * (uint64_t)TIMELINE_SLICE_REPORTS);
        for (struct period slice = {0}; timeline_next_slice(&slice, first_ms, first_ms + span_ms, reports);) {
            int64_t inside_ms = period_ms(period_overlap(slice, (struct period){first_ms, first_ms + span_ms}));
            assert_true(slice.from_ms == end_ms && period_ms(slice) > 0);
            assert_true((double)(inside_ms - 1) * (double)reports <= (double)span_ms * TIMELINE_SLICE_REPORTS);
            end_ms = slice.until_ms;
        }
        assert_true(end_ms > TIME_MAX_MS);
    }
}

static void report_of_pod(struct made_store *made, unsigned pod, uint64_t bytes) {
    char label[32];
    snprintf(label, sizeof label, "pod=%u", pod);
    struct made_row row = {pod % 7, {[FIELD_ALLOC_BYTES] = bytes, [FIELD_INUSE_BYTES] = bytes}};
    made_dump_push(made, &(struct made_dump){.process = label,
                                             .labels = {label, "zone=a"},
                                             .source = SOURCE_JEMALLOC,
                                             .fields = FIELDS_ALLOC | FIELDS_INUSE,
                                             .cumulative = true,
                                             .rows = &row,
                                             .row_count = 1});
}

static void a_live_fleet_takes_few_blocks(void **state) {
    enum { PODS = 96, MOVED = 3 };
    (void)state;
    SCOPED(made_store_close) struct made_store made = made_store_create((struct store_limits){0});
    const struct selection all = SELECTION_INIT;
    for (unsigned pod = 0; pod < PODS; pod++)
        report_of_pod(&made, pod, 10);
    made_store_settle(&made, 2 * MINUTE_MS);
    for (unsigned pod = 0; pod < MOVED; pod++)
        report_of_pod(&made, pod, 15);
    for (enum field field = FIELD_ALLOC_BYTES; field <= FIELD_INUSE_BYTES;
         field += FIELD_INUSE_BYTES - FIELD_ALLOC_BYTES) {
        assert_reading(read_total(&made, all, NULL, field), 1 + (2 * MOVED), (10 * PODS) + (5 * MOVED));
        assert_reading(read_total(&made, all, "zone=a", field), 1 + (2 * MOVED), (10 * PODS) + (5 * MOVED));
        assert_reading(read_total(&made, all, "pod!=50", field), 2 + (2 * MOVED), (10 * (PODS - 1)) + (5 * MOVED));
        assert_reading(read_total(&made, all, "pod=1", field), 1, 15);
    }
}

/* Each of these reports stands through sixty windows of a minute. */
static void slow_reporters_get_few_partials(void **state) {
    enum { PODS = 60, HOURS = 2 };
    (void)state;
    SCOPED(made_store_close) struct made_store made = made_store_create((struct store_limits){0});
    for (unsigned minute = 0; minute < HOURS * PODS; minute++) {
        char name[16];
        snprintf(name, sizeof name, "p%u", minute % PODS);
        struct made_row row = {.values[FIELD_INUSE_BYTES] = 1};
        made_dump_push(&made, &(struct made_dump){.process = name,
                                                  .fields = FIELDS_INUSE,
                                                  .interval_ms = HOUR_MS,
                                                  .position = minute,
                                                  .rows = &row,
                                                  .row_count = 1});
        made_store_settle(&made, MINUTE_MS);
    }
    made_store_settle(&made, MINUTE_MS);
    assert_in_range(made_store_sql(&made, "SELECT count(*) FROM partial WHERE catalog IS NOT NULL"), HOURS, HOURS + 1);
}

/* The reports of the first half hour hold 100 bytes each, and the later ones 300. */
static void a_downsampled_moment_is_its_hour(void **state) {
    enum { ROUNDS = 60 };
    (void)state;
    SCOPED(made_store_close) struct made_store made = store_of_the_past(0);
    for (int64_t round = 0; round < ROUNDS; round++) {
        struct made_row row;
        struct made_dump dump = report_of(0, round, &row);
        row.values[FIELD_INUSE_BYTES] = round < ROUNDS / 2 ? 100 : 300;
        made_dump_push(&made, &dump);
    }
    for (int coarse = 0; coarse < 2; coarse++) {
        struct coverage coverage;
        store_set_limits(made.store, &(struct store_limits){.keep_detail_ms = coarse * DAY_MS});
        made_store_settle(&made, MINUTE_MS);
        SCOPED(profile_deinit) struct profile sum =
            made_store_select(&made, &(struct selection)SELECTION_INIT, SELECT_FOR_QUERY, FIELDS_INUSE, &coverage);
        assert_int_equal(coverage.coarse, coarse);
        assert_int_equal(profile_total(&sum, FIELD_INUSE_BYTES), coarse ? 200 : 300);
    }
}

struct intruder {
    struct made_store *made;
    int64_t sent;
};

/* Sends a late report once compaction has begun to read blocks, and before it writes their sum. The report holds as
 * much as the one that it cuts short, and has allocated no more, so no total may change. */
static int intrude(unsigned event, void *context, void *statement, void *detail) {
    enum { LATE_REPORTS = 12 };
    struct intruder *intruder = context;
    struct made_row row;
    (void)event, (void)detail;
    if (!strstr(sqlite3_sql(statement), "FROM stack"))
        return 0;
    struct made_dump dump = report_of(0, 3, &row);
    dump.time_ms += (INTERVAL_MS / 2) - intruder->sent;
    dump.interval_ms = INTERVAL_MS;
    if (intruder->sent++ < LATE_REPORTS)
        made_dump_push(intruder->made, &dump);
    return 0;
}

static void a_report_that_comes_during_compaction_is_counted_once(void **state) {
    enum { ROUNDS = 20 };
    (void)state;
    SCOPED(made_store_close) struct made_store made = store_of_the_past(ROUNDS);
    const struct selection range = {.since_ms = MADE_EPOCH_MS, .until_ms = MADE_EPOCH_MS + (10 * MINUTE_MS)};
    struct intruder intruder = {&made, 0};
    struct err err;
    for (int64_t next_ms = made_now_ms; next_ms != TIME_NONE;) {
        made_now_ms = next_ms;
        trace_next_reader(&made, SQLITE_TRACE_STMT, intrude, &intruder);
        assert_ok(store_maintain(made.store, made_now_ms, &next_ms, &err));
        trace_next_reader(&made, 0, NULL, NULL);
        assert_int_equal(read_total(&made, range, NULL, FIELD_ALLOC_BYTES).total, 10 * PROCESSES);
        assert_int_equal(read_total(&made, range, NULL, FIELD_INUSE_BYTES).total, 100 * PROCESSES);
    }
    assert_true(intruder.sent > 1);
    assert_int_equal(read_total(&made, range, NULL, FIELD_INUSE_BYTES).blocks, 1);
}

struct harm {
    const char *sql, *problem;
};

static void verify_finds(void **state) {
    const struct harm *harm = *state;
    SCOPED(made_store_close) struct made_store made = store_of_the_past(20);
    made_store_settle(&made, MINUTE_MS);
    assert_string_equal(made_store_problems(&made), "");
    made_store_sql(&made, harm->sql);
    assert_non_null(strstr(made_store_problems(&made), harm->problem));
}

#define HARM(title, ...) TEST_ROW(title, verify_finds, struct harm, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_range_takes_few_blocks),
        cmocka_unit_test(a_chart_takes_stored_totals),
        cmocka_unit_test(no_totals_outlive_their_reports),
        cmocka_unit_test(totals_have_a_figure_that_only_a_peak_brings),
        cmocka_unit_test(totals_have_a_figure_that_comes_during_compaction),
        cmocka_unit_test(a_coverage_with_profiles_but_no_times_is_refused),
        cmocka_unit_test(slices_cover_all_time_and_share_the_reports),
        cmocka_unit_test(a_live_fleet_takes_few_blocks),
        cmocka_unit_test(slow_reporters_get_few_partials),
        cmocka_unit_test(a_downsampled_moment_is_its_hour),
        cmocka_unit_test(a_report_that_comes_during_compaction_is_counted_once),
        HARM("a changed time", "UPDATE profile SET time_ms = time_ms - 1 WHERE id = 1", "its row is missing or wrong"),
        HARM("a lost block", "DELETE FROM block WHERE id = 1", "lacks its baseline"),
        HARM("a lost chunk", "DELETE FROM chunk WHERE id = 1", "another number of profiles"),
        HARM("a lost label", "DELETE FROM posting WHERE value = 'odd'", "the index of labels lacks series"),
        HARM("a short span", "UPDATE service SET span_ms = 1", "its times are not those of its reports"),
        HARM("a changed summary", "UPDATE chunk SET summary = substr(summary, 2)", "does not match its checksum"),
        HARM("changed reports", "UPDATE chunk SET data = substr(data, 2)", "does not match its checksum"),
        HARM("a changed partial", "UPDATE partial SET data = substr(data, 2) WHERE data != x''",
             "does not match its checksum"),
        HARM("changed totals", "UPDATE partial SET data = substr(data, 2) WHERE data != x''",
             "totals do not match their checksum"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
