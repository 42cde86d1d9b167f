/* What the daemon reads back from its own files and from the symbolizer. The first byte chooses the reader. */
#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/select/partial.h"
#include "lib/store/db/block.h"
#include "lib/store/db/chunk.h"
#include "lib/store/db/entries.h"
#include "lib/symbols/batch.h"
#include "lib/symbols/parts.h"
#include "tests/faults/support/story.h"
#include "tests/fuzz/fuzz.h"

enum reader { BLOCK, CHUNK, SELECTION, PARTIAL, LOCATION, STACK, BATCH, PARTS, READERS };
enum { CHECKSUM_BYTES = 8, CHUNK_CHECKSUM_BYTES = 4, ADDRESS = 0x10 };

static void seed_from(struct db *db, enum reader reader, const char *sql) {
    struct err err;
    SCOPED(rows_end) struct rows rows = db_rows(db, &err, sql);
    assert_ok(rows_need(&rows, sql, 0));
    struct bytes stored = rows_blob(&rows, 0);
    stored.len -= reader == BLOCK ? CHECKSUM_BYTES : reader == CHUNK ? CHUNK_CHECKSUM_BYTES : 0;
    fuzz_seed_after(reader, stored);
}

static void seed_from_answer(struct store *store) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    SCOPED(selection_deinit) struct selection selection = SELECTION_INIT;
    SCOPED(partial_deinit) struct partial partial = {0};
    SCOPED(buf_deinit) struct buf sum = {0}, flags = {0};
    struct err err;
    selection.service = "mail";
    assert_ok(selection_add_where(&selection, "a=~b", &err) && store_reader_open(store, NULL, &reader, &err) &&
              store_sum(reader, &selection, SELECT_FOR_QUERY, FIELDS_ALL, NULL, &partial, &err));
    partial_write(&(struct coder){.out = &sum}, &partial);
    selection_encode(&selection, &flags);
    fuzz_seed_after(PARTIAL, buf_bytes(&sum));
    fuzz_seed_after(SELECTION, buf_bytes(&flags));
}

static void seed_from_store(void) {
    struct story story = story_begin(NULL);
    SCOPED(db_close) struct db db = {0};
    char path[PATH_MAX];
    struct err err;
    while (!story.made.store || made_store_sql(&story.made, "SELECT count(*) FROM partial") == 0)
        assert_ok(story_step(&story, &err));
    const struct made_row rows[] = {{1, {2, 64, [FIELD_LIFETIME_MS] = 9}}, {7, {1, 8, 1, 8, [FIELD_MAX_SIZE] = 8}}};
    made_dump_push(
        &story.made,
        &(struct made_dump){
            .service = "mail", .labels = {"a=b"}, .path = "", .fields = FIELDS_ALL, .rows = rows, .row_count = 2});
    seed_from_answer(story.made.store);
    made_store_close(&story.made);
    assert_ok(path_format(path, &err, "%s/" STORE_FILE_NAME, story.made.options.dir) &&
              db_open(&db, path, SQLITE_OPEN_READWRITE, NULL, &err));
    seed_from(&db, BLOCK, "SELECT data FROM block ORDER BY id DESC");
    seed_from(&db, BLOCK, "SELECT data FROM partial WHERE catalog IS NOT NULL");
    seed_from(&db, CHUNK, "SELECT summary FROM chunk ORDER BY id DESC");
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

/* Without the right checksum, no changed block or chunk would get any further. */
static struct buf with_checksum(struct bytes input) {
    struct buf stored = {0};
    buf_append(&stored, input.data, input.len);
    buf_u64le(&stored, hash64(input.data, input.len, 0));
    return stored;
}

static bool read_block(struct bytes input, struct err *err) {
    SCOPED(block_deinit) struct block block = {0};
    SCOPED(buf_deinit) struct buf stored = with_checksum(input);
    return block_decode(&block, buf_bytes(&stored), FIELDS_ALL, err);
}

/* The same bytes serve as its data. */
static bool read_chunk(struct bytes input, struct err *err) {
    SCOPED(buf_deinit) struct buf stored = with_checksum(input);
    struct chunk chunk = {0};
    stored.len -= CHECKSUM_BYTES - CHUNK_CHECKSUM_BYTES;
    if (!chunk_decode(buf_bytes(&stored), &chunk, err))
        return false;
    chunk.data = input;
    assert_true(chunk_summarize(&chunk, PERIOD_ALWAYS).reports <= input.len + 1);
    return true;
}

static bool read_selection(struct bytes input, struct err *err) {
    SCOPED(selection_deinit) struct selection selection = SELECTION_INIT;
    return selection_decode(input, &selection, err);
}

static bool read_partial(struct bytes input, struct err *err) {
    SCOPED(partial_deinit) struct partial partial = {0};
    return partial_read(&(struct coder){.in = cursor_over(input)}, &partial, err);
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
    case CHUNK:
        return read_chunk(input, err);
    case SELECTION:
        return read_selection(input, err);
    case PARTIAL:
        return read_partial(input, err);
    case LOCATION:
        return entry_location_decode(input, &(struct location){0}, err);
    case STACK:
        return entry_stack_decode(input, (uint32_t[STACK_MAX_DEPTH]){0}, &count, err);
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
