#include "lib/base/parallel.h"
#include "lib/base/stack_sort.h"
#include "tests/unit/support/check.h"

#include <string.h>

enum { STACKS = 20000, DEPTH = 40, ELEMENTS = 6 };

struct sorting {
    size_t threads;
    uint32_t ranks[ELEMENTS], max_rank;
};

static struct {
    uint32_t elements[DEPTH];
    uint32_t depth;
} stacks[STACKS];

/* Each is mostly an earlier one, so that long runs of callers are common, and so are equal stacks. */
static void make_items(struct stack_sort_item *items) {
    uint64_t seed = 1;
    memset(stacks, 0, sizeof stacks);
    for (uint32_t id = 0; id < STACKS; id++) {
        stacks[id] = stacks[id ? random_below(&seed, id) : 0];
        stacks[id].elements[random_below(&seed, DEPTH)] = (uint32_t)random_below(&seed, ELEMENTS);
        stacks[id].depth = random_below(&seed, 8) ? DEPTH : (uint32_t)random_below(&seed, DEPTH);
        items[id] = (struct stack_sort_item){stacks[id].elements + DEPTH - stacks[id].depth, stacks[id].depth, id, 0};
    }
}

static void ranks_from_the_root(const uint32_t *ranks, uint32_t id, uint32_t out[static DEPTH + 1]) {
    for (size_t i = 1; i <= stacks[id].depth; i++)
        if ((*out = ranks[stacks[id].elements[DEPTH - i]]))
            out++;
    *out = 0;
}

struct visits {
    uint32_t ids[STACKS];
    size_t count;
};

static bool note_visit(void *context, struct stack_sort_item *items, size_t count, struct err *err) {
    (void)err;
    struct visits *visits = context;
    for (size_t i = 0; i < count; i++)
        visits->ids[visits->count++] = items[i].id;
    return true;
}

static void sort_on(size_t threads, const struct sorting *row, struct visits *visits) {
    static struct stack_sort_item items[STACKS];
    struct err err;
    make_items(items);
    parallel_allow(threads);
    visits->count = 0;
    assert_ok(stack_sort(items, STACKS, &(struct stack_order){row->ranks, row->max_rank, note_visit, visits}, &err));
    assert_int_equal(visits->count, STACKS);
    for (size_t i = 0; i < STACKS; i++)
        assert_int_equal(items[i].id, visits->ids[i]);
}

static void sorts_from_the_root(void **state) {
    const struct sorting *row = *state;
    static struct visits alone, shared;
    bool seen[STACKS] = {0};
    sort_on(1, row, &alone);
    sort_on(row->threads, row, &shared);
    assert_memory_equal(alone.ids, shared.ids, sizeof alone.ids);
    for (size_t i = 0; i < STACKS; i++) {
        uint32_t before[DEPTH + 1], after[DEPTH + 1];
        assert_false(seen[alone.ids[i]]);
        seen[alone.ids[i]] = true;
        ranks_from_the_root(row->ranks, alone.ids[i ? i - 1 : 0], before);
        ranks_from_the_root(row->ranks, alone.ids[i], after);
        size_t at = 0;
        while (before[at] && before[at] == after[at])
            at++;
        assert_true(before[at] <= after[at]);
    }
}

#define ROW(title, ...) TEST_ROW(title, sorts_from_the_root, struct sorting, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        ROW("distinct ranks", 2, {3, 1, 6, 2, 5, 4}, 6),
        ROW("some are passed over, and some rank alike", 5, {2, 0, 1, 1, 0, 3}, 3),
        ROW("ranks of 32 bits", 3, {UINT32_MAX, 1, 1U << 31, 7, 0, 99}, UINT32_MAX),
        ROW("all are passed over", 2, {0}, 0),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
