#include "tests/faults/support/story.h"

enum { BATCH = 4, EACH_HOUR = 16, SHARED_STACKS = 10, OWN_STACK = 1000, REOPENED_HOUR = 2 };
#define RETENTION_MS (90 * MINUTE_MS)

static int64_t time_of(unsigned dump) {
    return MADE_EPOCH_MS + ((dump / EACH_HOUR) * HOUR_MS) + ((dump % EACH_HOUR) * SECOND_MS);
}

struct story story_begin(const char *vfs) {
    struct story story = {
        .made = made_store_create((struct store_limits){.retention_ms = RETENTION_MS, .keep_detail_ms = HOUR_MS / 2})};
    made_store_close(&story.made);
    story.made.options.dir = scratch_folder();
    story.made.options.vfs = vfs;
    return story;
}

bool story_is_over(const struct story *story) {
    return story->settled == STORY_DUMPS / EACH_HOUR;
}

static bool prepare(struct made_store *made, unsigned number, struct pending_dump **out, struct err *err) {
    struct made_row rows[SHARED_STACKS + 1];
    for (uint32_t i = 0; i < COUNT_OF(rows); i++)
        rows[i] = (struct made_row){i < SHARED_STACKS ? i : OWN_STACK + number, {1, 1}};
    const struct made_dump dump = {.process = number % 2 ? "odd" : "even",
                                   .path = "/srv/shop",
                                   .fields = FIELDS_ALLOC,
                                   .time_ms = time_of(number),
                                   .rows = rows,
                                   .row_count = COUNT_OF(rows)};
    return made_dump_prepare(made, &dump, out, err);
}

static bool send_batch(struct made_store *made, unsigned first, struct err *err) {
    struct pending_dump *dumps[BATCH] = {0};
    bool ok = true;
    for (unsigned i = 0; ok && i < BATCH; i++)
        ok = prepare(made, first + i, &dumps[i], err);
    if (ok)
        ingest_commit(made->store, dumps, BATCH);
    for (unsigned i = 0; i < BATCH; i++) {
        ok = ok && ingest_outcome(dumps[i], &(struct receipt){0}, err);
        pending_dump_destroy(dumps[i]);
    }
    return ok;
}

static bool keep_up(struct story *story, struct err *err) {
    int64_t next_ms, end_ms = MADE_EPOCH_MS + ((story->settled + 1) * HOUR_MS);
    if (!store_maintain(story->made.store, made_now_ms, &next_ms, err))
        return false;
    bool is_done = next_ms == TIME_NONE || next_ms > end_ms;
    made_now_ms = is_done ? end_ms : next_ms;
    if (is_done && ++story->settled == REOPENED_HOUR)
        made_store_close(&story->made);
    return true;
}

bool story_step(struct story *story, struct err *err) {
    if (!story->made.store)
        return store_open(&story->made.options, &story->made.store, err);
    if (story->acknowledged == (story->settled + 1) * EACH_HOUR)
        return keep_up(story, err);
    story->sent = story->acknowledged + BATCH;
    made_now_ms = time_of(story->sent - 1);
    if (!send_batch(&story->made, story->acknowledged, err))
        return false;
    story->acknowledged = story->sent;
    return true;
}

void story_check(const struct story *story, struct made_store *made) {
    assert_string_equal(made_store_problems(made), "");
    SCOPED(profile_deinit) struct profile sum = made_store_select(
        made, &(struct selection)SELECTION_INIT, SELECT_FOR_QUERY, FIELDS_ALLOC, &(struct coverage){0});
    uint64_t counts[OWN_STACK + STORY_DUMPS] = {0}, held = 0;
    for (size_t row = 0; row < sum.rows; row++)
        counts[made_stack_number(&sum, row)] = sum.columns[FIELD_ALLOC_BYTES][row];
    for (unsigned dump = 0; dump < STORY_DUMPS; dump++) {
        bool is_owed = dump < story->acknowledged && time_of(dump - (dump % EACH_HOUR)) > made_now_ms - RETENTION_MS;
        assert_in_range(counts[OWN_STACK + dump], is_owed, dump < story->sent);
        held += counts[OWN_STACK + dump];
    }
    for (size_t stack = 0; stack < SHARED_STACKS; stack++)
        assert_int_equal(counts[stack], held);
}

void story_send_again(const struct story *story, struct made_store *made) {
    struct err err;
    for (unsigned first = story->acknowledged ? story->acknowledged - BATCH : 0; first < story->sent; first += BATCH)
        assert_ok(send_batch(made, first, &err));
    story_check(&(struct story){.sent = story->sent, .acknowledged = story->sent}, made);
}
