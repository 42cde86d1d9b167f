/* Which reports of a long history the search reads. test_growth.c has what counts as a leak. */
#include "lib/commands/common/leak_search.h"
#include "tests/unit/support/made_store.h"

enum { REPORTS = 8300, MIB = 1 << 20 };

/* The process reports every ten seconds, and keeps a MiB more each time. One report comes so long before the others. */
struct life {
    int64_t silent_ms;
    field_set first_fields;
};

static void a_steady_leak_is_found_at_its_rate(void **state) {
    const struct life *life = *state;
    SCOPED(made_store_close) struct made_store made = made_store_create((struct store_limits){0});
    struct pending_dump *dumps[REPORTS];
    struct err err;
    made_now_ms += 100 * DAY_MS;
    for (int64_t i = 0; i < REPORTS; i++) {
        struct made_row row = {.values = {[FIELD_ALLOC_BYTES] = 1, [FIELD_INUSE_BYTES] = (uint64_t)(100 + i) * MIB}};
        struct made_dump dump = {.process = "p",
                                 .fields = i ? FIELD_BIT(FIELD_INUSE_BYTES) : life->first_fields,
                                 .time_ms = MADE_EPOCH_MS + (i ? life->silent_ms : 0) + (i * 10 * SECOND_MS),
                                 .rows = &row,
                                 .row_count = 1};
        assert_ok(made_dump_prepare(&made, &dump, &dumps[i], &err));
    }
    ingest_commit(made.store, dumps, REPORTS);
    for (size_t i = 0; i < REPORTS; i++)
        pending_dump_destroy(dumps[i]);

    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    SCOPED(leak_search_deinit) struct leak_search search = {0};
    assert_ok(store_reader_open(made.store, NULL, &reader, &err) &&
              leak_search_run(&search, reader, &(struct selection)SELECTION_INIT, &err));
    assert_int_equal(search.leaks.len, 1);
    assert_in_range((uint64_t)search.leaks.at[0].growth.bytes_per_hour / MIB, 350, 370);
}

#define LIFE(title, ...) TEST_ROW(title, a_steady_leak_is_found_at_its_rate, struct life, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        LIFE("without a gap", 0, FIELD_BIT(FIELD_INUSE_BYTES)),
        LIFE("after a month of silence", 30 * DAY_MS, FIELD_BIT(FIELD_INUSE_BYTES)),
        LIFE("a month after a profile with nothing in use", 30 * DAY_MS, FIELDS_ALLOC),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
