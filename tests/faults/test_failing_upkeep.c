/* The Nth allocation or write fails somewhere in a store's story: creation, ingest, compaction, retention. */
#include "lib/base/folder.h"
#include "tests/faults/support/story.h"
#include "tests/faults/support/sweep.h"

struct row {
    struct fault fault;
    uint64_t stride;
};

static void the_store_stays_sound_and_goes_on(void **state) {
    const struct row *row = *state;
    uint64_t failures = 0;
    FOR_EACH_NTH (row->stride) {
        struct story story = story_begin(NULL);
        struct err err = {0};
        bool ok = true;
        fault_arm(row->fault, nth);
        while (ok && !story_is_over(&story))
            ok = story_step(&story, &err);
        struck = fault_disarm();
        failures += !ok;
        assert_at_nth(ok || (struck && err_is_retryable(err.cause)), &err);
        if (story.made.store)
            story_check(&story, &story.made);
        while (!story_is_over(&story))
            assert_at_nth(story_step(&story, &err), &err);
        story_check(&story, &story.made);
        made_store_close(&story.made);
        folder_remove(story.made.options.dir);
    }
    assert_true(failures > 0);
    print_message("%ju failures\n", (uintmax_t)failures);
}

#define ROW(title, ...) TEST_ROW(title, the_store_stays_sound_and_goes_on, struct row, __VA_ARGS__)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        ROW("one allocation", ONE_ALLOCATION, 997),
        ROW("all allocations", ALL_ALLOCATIONS, 2003),
        ROW("one write", ONE_WRITE, 53),
        ROW("a full disk", FULL_DISK, 59),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
