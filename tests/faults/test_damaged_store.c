/* Random bytes of a store's file are changed. Whatever reads it then must not crash, and a refusal changes nothing. */
#include "lib/base/buf.h"
#include "lib/base/file.h"
#include "tests/faults/support/story.h"
#include "tests/faults/support/sweep.h"

enum { ROUNDS = 300, LONG_ROUNDS = 30000, MOST_CHANGES = 4, MOST_STEPS = 50 };

static void count_problem(void *problems, const char *problem) {
    (void)problem;
    ++*(unsigned *)problems;
}

/* Most of a small store is zeros in pages that are nearly empty, and changing those tries nothing. */
static void damage(struct buf *file, uint64_t *seed) {
    for (uint64_t left = 1 + random_below(seed, MOST_CHANGES); left > 0;) {
        uint8_t *byte = file->data + random_below(seed, file->len);
        if (*byte) {
            *byte ^= (uint8_t)(1 + random_below(seed, UINT8_MAX));
            left--;
        }
    }
}

/* Says whether the damage was noticed. */
static bool use(struct store *store) {
    struct store_reader *reader = NULL;
    SCOPED(profile_deinit) struct profile sum = {0};
    unsigned problems = 0;
    struct err err;
    problems += !store_reader_open(store, NULL, &reader, &err) ||
                !store_select(reader, &(struct selection)SELECTION_INIT, SELECT_FOR_QUERY, FIELDS_ALL, NULL, &sum,
                              &(struct coverage){0}, &err);
    store_reader_close(&reader);
    problems += !store_verify(store, NULL, count_problem, &problems, &err);
    made_now_ms += HOUR_MS;
    int64_t next_ms = made_now_ms;
    for (int step = 0; step < MOST_STEPS && next_ms == made_now_ms; step++)
        problems += !store_maintain(store, made_now_ms, &next_ms, &err);
    made_now_ms -= HOUR_MS;
    return problems > 0;
}

static void damage_is_survived(void **state) {
    (void)state;
    struct story story = story_begin(NULL);
    struct err err;
    while (story.acknowledged < STORY_DUMPS)
        assert_ok(story_step(&story, &err));
    made_store_settle(&story.made, MINUTE_MS);
    made_store_close(&story.made);
    char path[PATH_MAX], log[PATH_MAX];
    SCOPED(file_content_deinit) struct file_content sound = {0};
    assert_ok(path_format(path, &err, "%s/" STORE_FILE_NAME, story.made.options.dir) &&
              path_format(log, &err, "%s-wal", path) && file_load(path, &sound, &err));
    unsigned refused = 0, noticed = 0;
    for (uint64_t round = 0; round < (is_long_run() ? LONG_ROUNDS : ROUNDS); round++) {
        SCOPED(buf_deinit) struct buf damaged = {0};
        SCOPED(file_content_deinit) struct file_content after = {0};
        struct store *store;
        buf_append(&damaged, sound.bytes.data, sound.bytes.len);
        damage(&damaged, &(uint64_t){round});
        remove(log);
        assert_ok(file_replace(path, buf_bytes(&damaged), &err));
        if (store_open(&story.made.options, &store, &err)) {
            noticed += use(store);
            store_close(store);
            continue;
        }
        refused++;
        assert_non_null(strstr(err.msg, path));
        assert_ok(file_load(path, &after, &err));
        assert_int_equal(after.bytes.len, damaged.len);
        assert_true(memcmp(after.bytes.data, damaged.data, damaged.len) == 0);
    }
    assert_true(refused > 0 && noticed > 0);
    print_message("%u refused, %u noticed later\n", refused, noticed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(damage_is_survived)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
