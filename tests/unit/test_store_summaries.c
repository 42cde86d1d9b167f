/* Summaries: that answers use them, that none is written from a view that has gone stale, and that verify checks them.
 * test_store_model.c shows that they change no answer. */
#include "lib/store/internal.h"
#include "tests/unit/support/made_store.h"

enum { PROCESSES = 4, BATCH = 200 };
#define INTERVAL_MS MINUTE_MS

/* Every report holds 100 bytes, and has allocated one byte more than the one before. */
static struct made_dump report_of(unsigned process, int64_t round, struct made_row *row) {
    static const char *const names[PROCESSES] = {"a", "b", "c", "d"};
    *row = (struct made_row){process, {1, (uint64_t)round + 1, 1, 100}};
    return (struct made_dump){.process = names[process],
                              .labels = {process % 2 ? "zone=odd" : "zone=even"},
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

static int count_row(unsigned event, void *rows, void *statement, void *detail) {
    (void)event, (void)statement, (void)detail;
    ++*(uint64_t *)rows;
    return 0;
}

static bool add_point(void *allocated, const struct series_point *point, struct err *err) {
    (void)err;
    *(uint64_t *)allocated += point->totals[FIELD_ALLOC_BYTES];
    return true;
}

/* The rows that SQLite gives for a sum over a range, one at the newest moment, and a chart, all of one label. */
static uint64_t rows_to_answer(struct made_store *made, int64_t rounds) {
    SCOPED(selection_deinit) struct selection selection = SELECTION_INIT;
    struct store_reader *reader;
    uint64_t rows = 0, charted = 0, allocated = (uint64_t)rounds * PROCESSES / 2;
    struct err err;
    assert_ok(selection_add_where(&selection, "zone=odd", &err));
    trace_next_reader(made, SQLITE_TRACE_ROW, count_row, &rows);
    for (int ranged = 0; ranged < 2; ranged++) {
        selection.since_ms = ranged ? MADE_EPOCH_MS : TIME_NONE;
        SCOPED(profile_deinit) struct profile sum =
            made_store_select(made, &selection, SELECT_FOR_QUERY, FIELDS_ALL, NULL);
        assert_int_equal(profile_total(&sum, FIELD_ALLOC_BYTES), allocated);
        assert_int_equal(profile_total(&sum, FIELD_INUSE_BYTES), 100 * PROCESSES / 2);
    }
    assert_ok(store_reader_open(made->store, NULL, &reader, &err) &&
              store_series(reader, &selection, NULL, DAY_MS, add_point, &charted, &err));
    store_reader_close(&reader);
    assert_int_equal(charted, allocated);
    trace_next_reader(made, 0, NULL, NULL);
    return rows;
}

static void more_profiles_take_no_more_rows(void **state) {
    enum { FEW = 60, MANY = 720 };
    (void)state;
    SCOPED(made_store_close) struct made_store made = store_of_the_past(FEW);
    made_store_settle(&made, MINUTE_MS);
    uint64_t rows = rows_to_answer(&made, FEW);
    send_rounds(&made, FEW, MANY);
    assert_true(rows_to_answer(&made, MANY) > (MANY - FEW) * PROCESSES);
    made_store_settle(&made, MINUTE_MS);
    assert_in_range(rows_to_answer(&made, MANY), 1, 2 * rows);

    made_store_sql(&made, "DELETE FROM summary");
    assert_true(rows_to_answer(&made, MANY) > MANY * PROCESSES);
}

/* The reports of the first half hour hold 100 bytes each, and the later ones 300. */
static void a_folded_moment_is_its_hour(void **state) {
    enum { ROUNDS = 60 };
    (void)state;
    SCOPED(made_store_close) struct made_store made = store_of_the_past(0);
    for (int64_t round = 0; round < ROUNDS; round++) {
        struct made_row row;
        struct made_dump dump = report_of(0, round, &row);
        row.values[FIELD_INUSE_BYTES] = round < ROUNDS / 2 ? 100 : 300;
        made_dump_push(&made, &dump);
    }
    for (int folded = 0; folded < 2; folded++) {
        struct coverage coverage;
        store_set_limits(made.store, &(struct store_limits){.keep_detail_ms = folded * DAY_MS});
        made_store_settle(&made, MINUTE_MS);
        assert_true(made_store_sql(&made, "SELECT count(*) FROM summary") > 0);
        SCOPED(profile_deinit) struct profile sum =
            made_store_select(&made, &(struct selection)SELECTION_INIT, SELECT_FOR_QUERY, FIELDS_INUSE, &coverage);
        assert_int_equal(coverage.coarse, folded);
        assert_int_equal(profile_total(&sum, FIELD_INUSE_BYTES), folded ? 200 : 300);
    }
}

struct intruder {
    struct made_store *made;
    int64_t sent;
};

/* Sends a late dump once the profiles of a cell have been read, and before its summary is written. */
static int intrude(unsigned event, void *context, void *statement, void *detail) {
    struct intruder *intruder = context;
    (void)event, (void)detail;
    if (!strstr(sqlite3_sql(statement), "FROM rollup WHERE catalog IN"))
        return 0;
    struct made_row row = {.values = {1, 1}};
    made_dump_push(intruder->made, &(struct made_dump){.fields = FIELDS_ALLOC,
                                                       .time_ms = MADE_EPOCH_MS,
                                                       .position = (uint64_t)intruder->sent++,
                                                       .rows = &row,
                                                       .row_count = 1});
    return 0;
}

static void a_dump_that_comes_during_upkeep_is_counted(void **state) {
    enum { ROUNDS = 10, LATE_DUMPS = 12, MOST_STEPS = 100 };
    (void)state;
    SCOPED(made_store_close) struct made_store made = store_of_the_past(ROUNDS);
    struct intruder intruder = {&made, 0};
    struct err err;
    made_store_settle(&made, MINUTE_MS);
    made_store_sql(&made, "INSERT INTO chore SELECT 1, service, min(start_ms), 0, 1 FROM summary");
    for (int step = 0; intruder.sent < LATE_DUMPS; step++) {
        int64_t next_ms;
        assert_true(step < MOST_STEPS);
        trace_next_reader(&made, SQLITE_TRACE_STMT, intrude, &intruder);
        assert_ok(store_maintain(made.store, made_now_ms, &next_ms, &err));
        trace_next_reader(&made, 0, NULL, NULL);
        made_now_ms = MAX(made_now_ms, next_ms);
        SCOPED(profile_deinit) struct profile sum =
            made_store_select(&made, &(struct selection)SELECTION_INIT, SELECT_FOR_QUERY, FIELDS_ALLOC, NULL);
        assert_int_equal(profile_total(&sum, FIELD_ALLOC_BYTES), (ROUNDS * PROCESSES) + intruder.sent);
    }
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
        cmocka_unit_test(more_profiles_take_no_more_rows),
        cmocka_unit_test(a_folded_moment_is_its_hour),
        cmocka_unit_test(a_dump_that_comes_during_upkeep_is_counted),
        HARM("a changed profile", "UPDATE profile SET end_ms = end_ms - 1 WHERE id = 1", "does not match its profiles"),
        HARM("a short reach", "UPDATE summary SET reach_ms = reach_ms - 1", "does not match its profiles"),
        HARM("a lost roll-up", "DELETE FROM rollup", "refers to a block that is missing"),
        HARM("changed bytes", "UPDATE summary SET data = substr(data, 2)", "does not match its checksum"),
        HARM("a wrong time", "UPDATE summary SET end_ms = end_ms + 1", "its time is no cell"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
