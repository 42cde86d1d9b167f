#include "lib/base/parallel.h"
#include "tests/unit/support/check.h"

enum { TASKS = 500, FIRST_FAILING = 123 };

struct record {
    size_t order[TASKS], count;
};

static bool note_in_turn(void *context, size_t worker, size_t task, struct err *err) {
    (void)worker;
    struct record *record = context;
    if (task >= FIRST_FAILING)
        return err_set(err, ERR_LIMIT, "task %zu failed", task);
    parallel_await_turn();
    record->order[record->count++] = task;
    return true;
}

static void turns_come_in_order_and_the_first_failure_is_told(void **state) {
    struct record record = {0};
    struct err err;
    parallel_allow(*(size_t *)*state);
    assert_refused(parallel_run(TASKS, note_in_turn, &record, &err), ERR_LIMIT, "task 123 failed");
    assert_int_equal(record.count, FIRST_FAILING);
    for (size_t i = 0; i < record.count; i++)
        assert_int_equal(record.order[i], i);
}

enum { ITEMS = 100003 };

static bool count_visits(void *context, struct range range, struct err *err) {
    (void)err;
    for (size_t i = range.first; i < range.end; i++)
        ((uint8_t *)context)[i]++;
    return true;
}

static void the_ranges_hold_each_item_once(void **state) {
    uint8_t visits[ITEMS] = {0};
    struct err err;
    parallel_allow(*(size_t *)*state);
    assert_int_equal(parallel_parts(ITEMS), *(size_t *)*state);
    assert_ok(parallel_ranges(ITEMS, count_visits, visits, &err));
    for (size_t i = 0; i < ITEMS; i++)
        assert_int_equal(visits[i], 1);
}

#define ROW(test, threads) TEST_ROW(#test " on " #threads, test, size_t, threads)

int main(void) {
    const struct CMUnitTest tests[] = {
        ROW(turns_come_in_order_and_the_first_failure_is_told, 1),
        ROW(turns_come_in_order_and_the_first_failure_is_told, 5),
        ROW(turns_come_in_order_and_the_first_failure_is_told, 1000),
        ROW(the_ranges_hold_each_item_once, 1),
        ROW(the_ranges_hold_each_item_once, 7),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
