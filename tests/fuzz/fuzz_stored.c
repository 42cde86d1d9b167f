/* What the daemon reads back from its own files and from the symbolizer. The first byte chooses the reader. */
#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/store/bundle.h"
#include "lib/store/entries.h"
#include "lib/store/summary.h"
#include "lib/symbols/batch.h"
#include "lib/symbols/parts.h"
#include "tests/faults/support/story.h"
#include "tests/fuzz/fuzz.h"

enum reader { BLOCK, TOTALS, LABELS, TERMS, LOCATION, STACK, BATCH, PARTS, SUMMARY, READERS };
enum { CHECKSUM_BYTES = 8, ADDRESS = 0x10 };

static void seed_from(struct db *db, enum reader reader, const char *sql) {
    struct err err;
    SCOPED(rows_end) struct rows rows = db_rows(db, &err, sql);
    assert_ok(rows_need(&rows, sql, 0));
    struct bytes stored = rows_blob(&rows, 0);
    stored.len -= reader == BLOCK || reader == SUMMARY ? CHECKSUM_BYTES : 0;
    fuzz_seed_after(reader, stored);
}

static void seed_from_store(void) {
    struct story story = story_begin(NULL);
    SCOPED(db_close) struct db db = {0};
    char path[PATH_MAX];
    struct err err;
    while (!story.made.store || made_store_sql(&story.made, "SELECT count(*) FROM summary") == 0)
        assert_ok(story_step(&story, &err));
    const struct made_row rows[] = {{1, {2, 64, [FIELD_LIFETIME_MS] = 9}}, {7, {1, 8, 1, 8, [FIELD_MAX_SIZE] = 8}}};
    made_dump_push(
        &story.made,
        &(struct made_dump){
            .service = "mail", .labels = {"a=b"}, .path = "", .fields = FIELDS_STORED, .rows = rows, .row_count = 2});
    made_store_close(&story.made);
    assert_ok(path_format(path, &err, "%s/" STORE_FILE_NAME, story.made.options.dir) &&
              db_open(&db, path, SQLITE_OPEN_READWRITE, NULL, &err));
    seed_from(&db, BLOCK, "SELECT data FROM block ORDER BY id DESC");
    seed_from(&db, BLOCK, "SELECT data FROM rollup");
    seed_from(&db, TOTALS, "SELECT totals FROM profile");
    seed_from(&db, LABELS, "SELECT labels FROM series ORDER BY id DESC");
    seed_from(&db, TERMS, "SELECT terms FROM rollup");
    seed_from(&db, SUMMARY, "SELECT data FROM summary");
    seed_from(&db, LOCATION, "SELECT content FROM location");
    seed_from(&db, STACK, "SELECT content FROM stack");
}

void fuzz_make_seeds(void) {
    SCOPED(batch_writer_deinit) struct batch_writer writer = {0};
    SCOPED(vec_scoped) struct part_list parts = {0};
    SCOPED(buf_deinit) struct buf batch = {0}, list = {0};
    const struct frame frame = {.function = "main", .file = "main.c", .origin = FRAME_SYMBOL};
    struct err err;
    seed_from_store();
    assert_ok(batch_add(&writer, ADDRESS, (struct frame_chain){&frame, 1}, &err) && batch_write(&writer, &batch, &err));
    fuzz_seed_after(BATCH, buf_bytes(&batch));
    assert_true(vec_push(&parts.items, (struct part){PART_DWO, 1, "main.dwo", "/src", "", 2}));
    part_list_write(&parts, &list);
    fuzz_seed_after(PARTS, buf_bytes(&list));
}

/* Without the right checksum, no changed block or summary would get any further. */
static struct buf with_checksum(struct bytes input) {
    struct buf stored = {0};
    buf_append(&stored, input.data, input.len);
    buf_u64le(&stored, hash64(input.data, input.len, 0));
    return stored;
}

static bool read_block(struct bytes input, struct err *err) {
    SCOPED(block_deinit) struct block block = {0};
    SCOPED(buf_deinit) struct buf stored = with_checksum(input);
    return block_decode(&block, buf_bytes(&stored), FIELDS_STORED, err);
}

static bool read_summary(struct bytes input, struct err *err) {
    SCOPED(bundle_room_deinit) struct bundle_room room = {0};
    SCOPED(buf_deinit) struct buf stored = with_checksum(input);
    struct summary summary;
    if (!summary_decode(buf_bytes(&stored), &summary, err))
        return false;
    for (struct cursor c = cursor_over(summary.bundles); cursor_left(&c);)
        if (!bundle_decode_next(&c, &room, &(struct bundle){0}, err))
            return false;
    for (struct cursor c = cursor_over(summary.recipes); cursor_left(&c);) {
        struct recipe recipe;
        if (!recipe_decode_next(&c, &recipe, err))
            return false;
        while (cursor_left(&recipe.addends))
            if (!recipe_next_addend(&recipe, &(struct addend){0}, err))
                return false;
    }
    return true;
}

static bool read_terms(struct bytes input, struct err *err) {
    struct term term = {0};
    for (struct cursor c = cursor_over(input); cursor_left(&c);)
        if (!terms_decode_next(&c, &term, err))
            return false;
    return true;
}

static bool read_batch(struct bytes input, struct err *err) {
    SCOPED(answers_deinit) struct answers answers = {0};
    SCOPED(string_set_deinit) struct string_set strings = {0};
    return answers_want(&answers, ADDRESS, &(uint32_t){0}, err) && answers_read(&answers, input, &strings, err);
}

static bool read_parts(struct bytes input, struct err *err) {
    SCOPED(vec_scoped) struct part_list parts = {0};
    struct cursor c = cursor_over(input);
    return part_list_read(&c, &parts, err);
}

static bool read_as(enum reader reader, struct bytes input, struct err *err) {
    size_t count;
    switch (reader) {
    case BLOCK:
        return read_block(input, err);
    case TOTALS:
        return totals_decode(input, &(struct totals){0}, err);
    case LABELS:
        return labels_decode(input, (struct label[LABELS_MAX]){0}, &count, err);
    case TERMS:
        return read_terms(input, err);
    case LOCATION:
        return entry_location_decode(input, &(struct location){0}, err);
    case STACK:
        return entry_stack_decode(input, (uint32_t[STACK_MAX_DEPTH]){0}, &count, err);
    case SUMMARY:
        return read_summary(input, err);
    case BATCH:
        return read_batch(input, err);
    default:
        return read_parts(input, err);
    }
}

void fuzz_one(struct bytes input) {
    enum reader reader = fuzz_take_byte(&input) % READERS;
    struct err err = {0};
    fuzz_outcome(read_as(reader, input, &err), &err);
}
