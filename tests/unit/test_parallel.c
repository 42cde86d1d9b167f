#include "lib/base/parallel.h"
#include "lib/base/radix_sort.h"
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

static void sorting_in_parts_keeps_equal_keys_in_order(void **state) {
    enum { ITEMS = 100003 };
    static struct keyed items[ITEMS];
    static uint64_t keys[ITEMS];
    uint64_t seed = 1;
    struct err err;
    for (uint32_t i = 0; i < ITEMS; i++) {
        keys[i] = random_below(&seed, 5000) * UINT64_C(0x10000100001);
        items[i] = (struct keyed){keys[i], i};
    }
    parallel_allow(*(size_t *)*state);
    assert_ok(radix_sort(items, ITEMS, &err));
    for (size_t i = 0; i < ITEMS; i++) {
        assert_int_equal(items[i].key, keys[items[i].value]);
        assert_true(i == 0 || items[i - 1].key < items[i].key ||
                    (items[i - 1].key == items[i].key && items[i - 1].value < items[i].value));
    }
}

#define ROW(test, threads) TEST_ROW(#test " on " #threads, test, size_t, threads)

int main(void) {
    const struct CMUnitTest tests[] = {
        ROW(turns_come_in_order_and_the_first_failure_is_told, 1),
        ROW(turns_come_in_order_and_the_first_failure_is_told, 5),
        ROW(turns_come_in_order_and_the_first_failure_is_told, 1000),
        ROW(sorting_in_parts_keeps_equal_keys_in_order, 1),
        ROW(sorting_in_parts_keeps_equal_keys_in_order, 7),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
