/* The retention and the size cap: what goes, what stays, and that the file shrinks. */
#include "lib/store/db/clock.h"
#include "tests/unit/support/made_store.h"

enum { ROWS = 500, DAYS = 20 };

/* Each day has stacks of its own. */
static void fill_days(struct made_store *made) {
    static struct made_row rows[ROWS];
    uint64_t random = 1;
    for (uint32_t day = 0; day < DAYS; day++) {
        for (uint32_t i = 0; i < ROWS; i++)
            rows[i] = (struct made_row){(day * ROWS) + i, {1, random_below(&random, UINT32_MAX)}};
        made_dump_push(made, &(struct made_dump){.fields = FIELDS_ALLOC, .rows = rows, .row_count = ROWS});
        made_store_settle(made, DAY_MS);
    }
}

static void limit(struct made_store *made, struct store_limits limits) {
    made->options.limits = limits;
    store_set_limits(made->store, &limits);
    made_store_settle(made, MINUTE_MS);
    store_release_memory(made->store); /* as an idle daemon does, which empties the log */
}

static struct coverage cover(struct made_store *made, uint64_t *allocated) {
    struct selection everything = SELECTION_INIT;
    struct coverage coverage;
    SCOPED(profile_deinit) struct profile profile =
        made_store_select(made, &everything, SELECT_FOR_QUERY, FIELDS_ALLOC, &coverage);
    if (allocated)
        *allocated = profile_total(&profile, FIELD_ALLOC_BYTES);
    return coverage;
}

static void retention_drops_profiles_and_their_stacks(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = made_store_create((struct store_limits){0});
    fill_days(&made);
    made_store_reopen(&made);
    struct store_totals before = made_store_count(&made);
    assert_int_equal(before.profiles, DAYS);

    limit(&made, (struct store_limits){.retention_ms = (3 * DAY_MS) + (12 * HOUR_MS)});
    struct store_totals after = made_store_count(&made);
    assert_int_equal(after.profiles, 3);
    assert_int_equal(after.stacks, 3 * ROWS);
    assert_in_range(after.disk_bytes, 1, before.disk_bytes / 2);
    assert_string_equal(made_store_problems(&made), "");

    made_store_settle(&made, 4 * DAY_MS);
    after = made_store_count(&made);
    assert_int_equal(after.services + after.series + after.processes + after.stacks + after.partials, 0);
}

/* Uploads get their turn between two steps, and may use the stacks that are still to go. One may even come and go
 * before the next step. */
static void many_stacks_are_swept_in_steps(void **state) {
    enum { MANY = 80000 };
    static struct made_row rows[MANY];
    const bool *stays = *state;
    SCOPED(made_store_close) struct made_store made = made_store_create((struct store_limits){0});
    struct made_dump dump = {.fields = FIELDS_ALLOC, .rows = rows, .row_count = MANY};
    struct err err;
    for (uint32_t i = 0; i < MANY; i++)
        rows[i] = (struct made_row){i, {1, 1}};
    made_dump_push(&made, &dump);
    assert_ok(store_delete(made.store, &(struct selection)SELECTION_INIT, &(uint64_t){0}, &err));
    while (made_store_count(&made).stacks == MANY)
        assert_ok(store_maintain(made.store, made_now_ms, &(int64_t){0}, &err));
    assert_true(made_store_count(&made).stacks > 0);

    rows[1] = rows[MANY - 1];
    dump.row_count = 2;
    made_dump_push(&made, &dump);
    assert_ok(*stays || store_delete(made.store, &(struct selection)SELECTION_INIT, &(uint64_t){0}, &err));
    made_store_settle(&made, MINUTE_MS);
    assert_int_equal(made_store_count(&made).stacks, *stays ? 2 : 0);
    assert_int_equal(made_store_sql(&made, "SELECT count(*) FROM stack"), *stays ? 2 : 0);
    assert_string_equal(made_store_problems(&made), "");
}

static void the_size_cap_drops_the_oldest_and_little_more(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = made_store_create((struct store_limits){0});
    fill_days(&made);
    made_store_reopen(&made);
    uint64_t cap = made_store_count(&made).disk_bytes / 2;
    limit(&made, (struct store_limits){.max_bytes = cap});
    assert_in_range(made_store_count(&made).disk_bytes, cap / 2, cap);
    struct coverage left = cover(&made, NULL);
    assert_int_equal(left.last_ms, MADE_EPOCH_MS + ((DAYS - 1) * DAY_MS));
    assert_int_equal(left.first_ms, MADE_EPOCH_MS + ((DAYS - (int64_t)left.profiles) * DAY_MS));
}

static void a_counter_keeps_its_baseline(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made = made_store_create((struct store_limits){.retention_ms = DAY_MS});
    struct made_row row = {.values = {1, 1000}};
    struct made_dump dump = {.process = "p", .fields = FIELDS_ALLOC, .cumulative = true, .rows = &row, .row_count = 1};
    uint64_t allocated;
    made_dump_push(&made, &dump);
    made_store_settle(&made, 3 * DAY_MS);
    assert_int_equal(cover(&made, NULL).profiles, 0);
    row.values[FIELD_ALLOC_BYTES] += 7;
    made_dump_push(&made, &dump);
    assert_int_equal(cover(&made, &allocated).profiles, 1);
    assert_int_equal(allocated, 7);
}

static void report_hourly(struct made_store *made, uint64_t reports, uint64_t bytes_each, uint64_t bytes_in_use) {
    for (uint64_t sequence = 1; sequence <= reports; sequence++) {
        struct made_row row = {
            .values = {[FIELD_ALLOC_BYTES] = sequence * bytes_each, [FIELD_INUSE_BYTES] = bytes_in_use}};
        made_dump_push(made, &(struct made_dump){.process = "p",
                                                 .fields = FIELDS_ALLOC | FIELDS_INUSE,
                                                 .cumulative = true,
                                                 .has_sequence = true,
                                                 .sequence = sequence,
                                                 .rows = &row,
                                                 .row_count = 1});
        made_store_settle(made, HOUR_MS);
    }
}

static void check_totals(struct made_store *made, uint64_t allocated, uint64_t in_use) {
    struct selection everything = SELECTION_INIT;
    SCOPED(profile_deinit) struct profile profile =
        made_store_select(made, &everything, SELECT_FOR_QUERY, FIELDS_ALLOC | FIELDS_INUSE, NULL);
    assert_int_equal(profile_total(&profile, FIELD_ALLOC_BYTES), allocated);
    assert_int_equal(profile_total(&profile, FIELD_INUSE_BYTES), in_use);
    assert_string_equal(made_store_problems(made), "");
}

static void a_pid_is_used_again_after_its_first_numbers_have_expired(void **state) {
    (void)state;
    for (int64_t kept = 0; kept <= 4; kept += 4) {
        SCOPED(made_store_close) struct made_store made = made_store_create((struct store_limits){0});
        report_hourly(&made, 10, 1000, 500);
        limit(&made, (struct store_limits){.retention_ms = (kept * HOUR_MS) + (30 * MINUTE_MS)});
        limit(&made, (struct store_limits){0});
        assert_int_equal(cover(&made, NULL).profiles, kept);
        report_hourly(&made, 3, 10, 7);
        check_totals(&made, (kept * 1000) + 30, 7);

        struct selection middle = SELECTION_INIT;
        struct err err;
        uint64_t deleted;
        middle.since_ms = made_now_ms - (2 * HOUR_MS);
        middle.until_ms = middle.since_ms + 1;
        assert_ok(store_delete(made.store, &middle, &deleted, &err));
        assert_int_equal(deleted, 1);
        check_totals(&made, (kept * 1000) + 20, 7);
    }
}

static void a_clock_step_deletes_nothing(void **state) {
    (void)state;
    for (int restarts = 0; restarts < 2; restarts++) {
        SCOPED(made_store_close) struct made_store made =
            made_store_create((struct store_limits){.retention_ms = 30 * DAY_MS});
        fill_days(&made);
        made_wall_step_ms = 3650 * DAY_MS;
        if (restarts)
            made_store_reopen(&made);
        made_store_settle(&made, CLOCK_DOUBT_MS - HOUR_MS);
        assert_int_equal(cover(&made, NULL).profiles, DAYS);

        made_wall_step_ms = -3650 * DAY_MS;
        made_store_settle(&made, HOUR_MS);
        made_wall_step_ms = 0;
        made_store_settle(&made, 2 * DAY_MS);
        assert_int_equal(cover(&made, NULL).profiles, DAYS);
    }
}

static void a_new_time_that_holds_is_believed(void **state) {
    (void)state;
    SCOPED(made_store_close) struct made_store made =
        made_store_create((struct store_limits){.retention_ms = 30 * DAY_MS});
    fill_days(&made);
    made_wall_step_ms = 365 * DAY_MS;
    made_store_settle(&made, CLOCK_DOUBT_MS + (2 * HOUR_MS));
    assert_int_equal(cover(&made, NULL).profiles, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(retention_drops_profiles_and_their_stacks),
        TEST_ROW("an upload comes during a sweep", many_stacks_are_swept_in_steps, bool, true),
        TEST_ROW("an upload comes and goes during a sweep", many_stacks_are_swept_in_steps, bool, false),
        cmocka_unit_test(the_size_cap_drops_the_oldest_and_little_more),
        cmocka_unit_test(a_counter_keeps_its_baseline),
        cmocka_unit_test(a_pid_is_used_again_after_its_first_numbers_have_expired),
        cmocka_unit_test(a_clock_step_deletes_nothing),
        cmocka_unit_test(a_new_time_that_holds_is_believed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
