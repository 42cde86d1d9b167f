#include "lib/store/index/deletions.h"

enum { DELETIONS_KEPT = 10000 };

/* A resent report has no id, so its process and its time must stand for that. */
static bool encode(struct db *db, struct selection selection, struct buf *out, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(db, err, "SELECT name FROM process WHERE id = (SELECT process FROM profile WHERE id = ?)",
                DB_INT(selection.profile_id));
    if (rows_next(&rows))
        selection.process = rows_text(&rows, 0);
    selection_encode(&selection, out);
    return rows_ok(&rows) && buf_ok(out, err);
}

bool deletions_add(struct db *db, const char *service, const struct selection *selection, struct period times,
                   struct err *err) {
    SCOPED(buf_deinit) struct buf stored = {0};
    return encode(db, *selection, &stored, err) &&
           db_run(db, err, "INSERT INTO deletion VALUES (NULL, ?, ?, ?, ?)", DB_TEXT(service), DB_INT(times.from_ms),
                  DB_INT(times.until_ms), DB_BLOB(buf_bytes(&stored))) &&
           db_run(db, err, "DELETE FROM deletion WHERE id <= last_insert_rowid() - ?", DB_INT(DELETIONS_KEPT));
}

bool deletions_cover(struct db *db, const struct envelope *envelope, int64_t time_ms, bool *covered, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(db, err, "SELECT selection FROM deletion WHERE service = ?1 AND from_ms <= ?2 AND until_ms > ?2",
                DB_TEXT(envelope->service), DB_INT(time_ms));
    *covered = false;
    while (!*covered && rows_next(&rows)) {
        SCOPED(selection_deinit) struct selection selection = SELECTION_INIT;
        if (!selection_decode(rows_blob(&rows, 0), &selection, err) ||
            (selection_has_process(&selection, envelope->process, envelope->facts.host) &&
             !selection_match_labels(&selection, envelope->service, envelope->labels.at, envelope->labels.len, covered,
                                     err)))
            return false;
    }
    return rows_ok(&rows);
}
