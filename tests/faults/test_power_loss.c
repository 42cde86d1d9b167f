/* The power is cut before every sync of a store's story, and after every step. */
#include "lib/base/file.h"
#include "lib/base/folder.h"
#include "tests/faults/support/disk.h"
#include "tests/faults/support/story.h"
#include "tests/faults/support/sweep.h"

#include <sys/param.h>

enum { LONG_ROUNDS = 20 };

static struct story story;
static char wreck_folder[PATH_MAX];
static uint64_t seed = 1, cuts, lost_sectors;

static void cut_and_check(enum survival survival) {
    struct made_store wreck = {.options = story.made.options};
    struct err err;
    wreck.options.dir = wreck_folder;
    wreck.options.vfs = NULL;
    folder_remove(wreck_folder);
    assert_ok(file_make_folders(wreck_folder, 0700, &err));
    cuts++;
    lost_sectors += disk_cut(wreck_folder, survival, &seed);
    made_store_reopen(&wreck);
    story_check(&story, &wreck);
    story_send_again(&story, &wreck);
    made_store_close(&wreck);
}

static void cut_in_every_way(void) {
    for (int round = 0; round < (is_long_run() ? LONG_ROUNDS : 1); round++)
        for (enum survival survival = SURVIVE_NONE; survival < SURVIVALS; survival++)
            cut_and_check(survival);
}

static void no_acknowledged_dump_is_lost(void **state) {
    (void)state;
    struct err err;
    uint64_t most_partials = 0;
    assert_ok(path_format(wreck_folder, &err, "%s", scratch_folder()));
    disk_start(cut_in_every_way);
    story = story_begin(DISK_VFS);
    while (!story_is_over(&story)) {
        unsigned acknowledged = story.acknowledged;
        assert_ok(story_step(&story, &err));
        cut_and_check(story.acknowledged > acknowledged ? SURVIVE_NONE : random_below(&seed, SURVIVALS));
        if (story.made.store)
            most_partials = MAX(most_partials, made_store_count(&story.made).partials);
    }
    assert_true(most_partials > 0 && lost_sectors > 0);
    assert_in_range(made_store_count(&story.made).profiles, 1, STORY_DUMPS - 1);
    made_store_close(&story.made);
    cut_and_check(SURVIVE_NONE);
    disk_stop();
    print_message("%ju cuts lost %ju sectors\n", (uintmax_t)cuts, (uintmax_t)lost_sectors);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_acknowledged_dump_is_lost)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
