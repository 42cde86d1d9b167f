#include "lib/store/bookmark.h"

#include "lib/store/db/writer.h"

bool store_read_bookmark(struct store *store, const char *stream, struct bookmark *out, struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    if (!store_reader_open(store, NULL, &reader, err))
        return false;
    SCOPED(rows_end) struct rows rows =
        db_rows(&reader->db, err,
                "SELECT shard, shards, applied, applied_ns, passed, set_aside, missing_before_ms FROM bookmark"
                " WHERE stream = ?",
                DB_TEXT(stream));
    *out = (struct bookmark){.shard = 1, .shards = 1, .missing_before_ms = TIME_NONE};
    if (rows_next(&rows))
        *out = (struct bookmark){.shard = (unsigned)rows_int(&rows, 0),
                                 .shards = (unsigned)rows_int(&rows, 1),
                                 .applied = (uint64_t)rows_int(&rows, 2),
                                 .applied_ns = rows_int(&rows, 3),
                                 .passed = (uint64_t)rows_int(&rows, 4),
                                 .set_aside = (uint64_t)rows_int(&rows, 5),
                                 .missing_before_ms = rows_int(&rows, 6)};
    return rows_ok(&rows);
}

struct writing {
    const char *stream;
    const struct bookmark *bookmark;
};

static bool write_row(struct db *db, void *context, struct err *err) {
    const struct writing *writing = context;
    const struct bookmark *mark = writing->bookmark;
    return db_run(db, err, "INSERT OR REPLACE INTO bookmark VALUES (?, ?, ?, ?, ?, ?, ?, ?)", DB_TEXT(writing->stream),
                  DB_INT(mark->shard), DB_INT(mark->shards), DB_INT(mark->applied), DB_INT(mark->applied_ns),
                  DB_INT(mark->passed), DB_INT(mark->set_aside), DB_INT(mark->missing_before_ms));
}

bool store_write_bookmark(struct store *store, const char *stream, const struct bookmark *bookmark, struct err *err) {
    return store_write(store, 0, write_row, &(struct writing){stream, bookmark}, err);
}
