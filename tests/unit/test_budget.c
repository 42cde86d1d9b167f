#include "daemon/ingest/budget.h"
#include "lib/base/vec.h"
#include "tests/unit/support/check.h"

enum { LIMIT = 4 << 20, SENDERS = 12 };

struct sender {
    struct claim claim;
    size_t dump_bytes;
    bool evicted;
};

struct rig {
    uv_loop_t loop;
    struct budget *budget;
    struct sender senders[SENDERS];
};

static void granted(void *context) {
    assert_int_equal(((struct sender *)context)->claim.state, CLAIM_FILLING);
}

static void evicted(void *context) {
    ((struct sender *)context)->evicted = true;
}

static int set_up(void **state) {
    struct rig *rig = *state = calloc(1, sizeof *rig);
    struct err err;
    assert_int_equal(uv_loop_init(&rig->loop), 0);
    assert_ok(budget_create(&rig->loop, LIMIT, &rig->budget, &err));
    for (struct sender *sender = rig->senders; sender < rig->senders + SENDERS; sender++)
        sender->claim = (struct claim){.granted = granted, .evicted = evicted, .context = sender};
    return 0;
}

static void close_handle(uv_handle_t *handle, void *context) {
    (void)context;
    uv_close(handle, NULL);
}

static int tear_down(void **state) {
    struct rig *rig = *state;
    for (size_t i = 0; i < SENDERS; i++)
        budget_return(rig->budget, &rig->senders[i].claim);
    assert_int_equal(budget_used_bytes(rig->budget), 0);
    uv_walk(&rig->loop, close_handle, NULL);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    uv_loop_close(&rig->loop);
    budget_destroy(rig->budget);
    free(rig);
    return 0;
}

static bool admits(struct rig *rig, size_t sender, size_t bytes) {
    struct err err;
    assert_ok(budget_claim(rig->budget, &rig->senders[sender].claim, bytes, &err));
    return rig->senders[sender].claim.state != CLAIM_WAITING;
}

static void a_huge_dump_keeps_out_only_other_huge_ones(void **state) {
    struct rig *rig = *state;
    assert_true(admits(rig, 0, 2 * LIMIT));
    assert_false(admits(rig, 1, 2 * LIMIT));
    assert_true(admits(rig, 2, LIMIT));
    assert_false(admits(rig, 3, 1));
    budget_return(rig->budget, &rig->senders[0].claim);
    assert_true(admits(rig, 1, 2 * LIMIT));
    assert_false(admits(rig, 3, 1));
}

static void a_large_buffer_is_used_again(void **state) {
    struct rig *rig = *state;
    assert_true(admits(rig, 0, LIMIT / 2));
    struct buf first = rig->senders[0].claim.memory;
    budget_return(rig->budget, &rig->senders[0].claim);
    assert_true(admits(rig, 1, (LIMIT / 2) + 1000));
    assert_ptr_equal(rig->senders[1].claim.memory.data, first.data);
    assert_int_equal(rig->senders[1].claim.memory.cap, first.cap);
}

static void stalled_senders_lose_what_they_have_not_filled(void **state) {
    struct rig *rig = *state;
    assert_true(admits(rig, 0, LIMIT) && admits(rig, 1, LIMIT));
    rig->senders[0].claim.memory.len = rig->senders[1].claim.memory.len = 10;
    assert_false(admits(rig, 2, LIMIT));
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    assert_int_equal(budget_used_bytes(rig->budget), LIMIT + 20);
    assert_true(admits(rig, 2, LIMIT));
    assert_false(rig->senders[0].evicted || rig->senders[1].evicted);
}

/* Dumps of unknown size hold some memory while they wait for more. */
static void growing_dumps_never_deadlock(void **state) {
    struct rig *rig = *state;
    uint64_t seed = 1;
    for (int step = 0; step < 5000; step++) {
        size_t index = random_below(&seed, SENDERS);
        struct sender *sender = &rig->senders[index];
        if (sender->claim.memory.len >= sender->dump_bytes) {
            budget_return(rig->budget, &sender->claim);
            sender->dump_bytes = 1 + random_below(&seed, LIMIT);
        }
        if (admits(rig, index, (2 * sender->claim.memory.len) + (LIMIT / 16)))
            sender->claim.memory.len = sender->claim.bytes;
        assert_true(budget_waiting(rig->budget) < SENDERS);
        assert_true(budget_used_bytes(rig->budget) <= LIMIT + (2 * LIMIT) + (LIMIT / 16));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_huge_dump_keeps_out_only_other_huge_ones, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_large_buffer_is_used_again, set_up, tear_down),
        cmocka_unit_test_setup_teardown(stalled_senders_lose_what_they_have_not_filled, set_up, tear_down),
        cmocka_unit_test_setup_teardown(growing_dumps_never_deadlock, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
