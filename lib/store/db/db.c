#include "lib/store/db/db.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>

enum { STEPS_BETWEEN_CANCEL_CHECKS = 20000 };

static int is_cancelled(void *context) {
    const struct db *db = context;
    return db->cancelled && atomic_load(db->cancelled);
}

bool db_go_on(const struct db *db, struct err *err) {
    return !is_cancelled((void *)db) || err_set(err, ERR_CANCELLED, "cancelled");
}

bool db_fail(struct db *db, int code, struct err *err) {
    enum { PRIMARY_CODE = 0xff };
    int primary = code & PRIMARY_CODE;
    /* SQLite keeps no errno of a failed commit, and calls only ENOSPC a full disk. */
    int number = primary == SQLITE_IOERR ? errno : 0;
    if (primary == SQLITE_CANTOPEN)
        number = sqlite3_system_errno(db->handle);
    const char *text = sqlite3_extended_errcode(db->handle) == code ? sqlite3_errmsg(db->handle) : sqlite3_errstr(code);
    if (primary == SQLITE_NOMEM || code == SQLITE_IOERR_NOMEM)
        return err_nomem(err);
    if (primary == SQLITE_FULL || number == ENOSPC || number == EDQUOT || number == EFBIG) {
        db->full = true;
        return err_set(err, ERR_UNAVAILABLE, "the store's disk is full; retry when there is room");
    }
    switch (primary) {
    case SQLITE_INTERRUPT:
        return err_set(err, ERR_CANCELLED, "cancelled");
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
        return err_set(err, ERR_UNAVAILABLE, "another program has locked the store");
    case SQLITE_TOOBIG:
        return err_set(err, ERR_LIMIT, "a profile is too large to store; lower max-dump-size");
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        db->corrupt = true;
        return err_damaged(err, "%s", text);
    default:
        return err_set(err, ERR_IO, "the store failed: %s%s%s", text, number ? ": " : "",
                       number ? strerror(number) : "");
    }
}

/* Counting its memory would make SQLite take one lock for each allocation of any thread. */
static void configure(void) {
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

bool db_open(struct db *db, const char *path, int flags, const char *vfs, struct err *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure);
    int code = sqlite3_open_v2(path, &db->handle, flags | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE, vfs);
    if (code != SQLITE_OK)
        return db_fail(db, code, err);
    sqlite3_busy_timeout(db->handle, DB_BUSY_TIMEOUT_MS);
    sqlite3_progress_handler(db->handle, STEPS_BETWEEN_CANCEL_CHECKS, is_cancelled, db);
    return true;
}

void db_close(struct db *db) {
    for (size_t i = 0; i < db->prepared.len; i++)
        sqlite3_finalize(db->prepared.at[i].statement);
    vec_deinit(&db->prepared);
    sqlite3_close(db->handle);
    db->handle = NULL;
}

bool db_script(struct db *db, const char *sql, struct err *err) {
    int code = sqlite3_exec(db->handle, sql, NULL, NULL, NULL);
    return code == SQLITE_OK || db_fail(db, code, err);
}

static int prepare(struct db *db, const char *sql, sqlite3_stmt **out) {
    for (size_t i = 0; i < db->prepared.len; i++) {
        if (db->prepared.at[i].sql == sql) {
            *out = db->prepared.at[i].statement;
            return SQLITE_OK;
        }
    }
    if (!vec_reserve(&db->prepared, 1))
        return SQLITE_NOMEM;
    int code = sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, out, NULL);
    if (code == SQLITE_OK)
        db->prepared.at[db->prepared.len++] = (struct prepared){sql, *out};
    return code;
}

static int bind_value(sqlite3_stmt *statement, int at, const struct db_value *value) {
    const char *data = value->bytes.data ? (const char *)value->bytes.data : "";
    if (value->type == SQLITE_TEXT)
        return sqlite3_bind_text(statement, at, data, -1, SQLITE_STATIC);
    if (value->type == SQLITE_BLOB)
        return sqlite3_bind_blob64(statement, at, data, value->bytes.len, SQLITE_STATIC);
    return value->integer == DB_NONE ? sqlite3_bind_null(statement, at)
                                     : sqlite3_bind_int64(statement, at, value->integer);
}

struct rows db_query(struct db *db, const char *sql, const struct db_value *values, struct err *err) {
    struct rows rows = {.db = db, .err = err};
    int code = prepare(db, sql, &rows.statement);
    if (code == SQLITE_ERROR) { /* the SQL is ours, so it is the tables that are wrong */
        rows.failed = !err_damaged(err, "%s", sqlite3_errmsg(db->handle));
        return rows;
    }
    for (int i = 0; code == SQLITE_OK && values[i].type; i++)
        code = bind_value(rows.statement, i + 1, &values[i]);
    rows.failed = code != SQLITE_OK && !db_fail(db, code, err);
    return rows;
}

bool rows_next(struct rows *rows) {
    if (rows->failed)
        return false;
    int code = sqlite3_step(rows->statement);
    rows->failed = code != SQLITE_ROW && code != SQLITE_DONE && !db_fail(rows->db, code, rows->err);
    return code == SQLITE_ROW;
}

bool rows_need(struct rows *rows, const char *what, int64_t id) {
    return rows_next(rows) || (rows_ok(rows) && err_damaged(rows->err, "%s %" PRId64 " is missing", what, id));
}

void rows_end(struct rows *rows) {
    sqlite3_reset(rows->statement);
    rows->statement = NULL;
}

bool db_query_int(struct db *db, const char *sql, const struct db_value *values, int64_t *out, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_query(db, sql, values, err);
    *out = DB_NONE;
    while (rows_next(&rows))
        *out = rows_int(&rows, 0);
    return rows_ok(&rows);
}

bool db_find_or_add(struct db *db, const char *find, const char *add, const struct db_value *values, int64_t *id,
                    bool *added, struct err *err) {
    if (!db_query_int(db, find, values, id, err))
        return false;
    if (added)
        *added = *id == DB_NONE;
    if (*id != DB_NONE)
        return true;
    if (!db_query_int(db, add, values, id, err))
        return false;
    *id = sqlite3_last_insert_rowid(db->handle);
    return true;
}

bool db_roll_back(struct db *db) {
    struct err ignored;
    return sqlite3_get_autocommit(db->handle) || db_run(db, &ignored, "ROLLBACK");
}

int64_t rows_int(const struct rows *rows, int column) {
    sqlite3_value *value = sqlite3_column_value(rows->statement, column);
    return sqlite3_value_type(value) == SQLITE_NULL ? DB_NONE : sqlite3_value_int64(value);
}

const char *rows_text(const struct rows *rows, int column) {
    const unsigned char *text = sqlite3_column_text(rows->statement, column);
    return text ? (const char *)text : "";
}

struct bytes rows_blob(const struct rows *rows, int column) {
    const uint8_t *data = sqlite3_column_blob(rows->statement, column);
    if (!data)
        return (struct bytes){(const uint8_t *)"", 0};
    return (struct bytes){data, (size_t)sqlite3_column_bytes(rows->statement, column)};
}

bool stored_text_take(struct cursor *c, const char **out) {
    const uint8_t *end = memchr(c->base + c->pos, '\0', cursor_left(c));
    *out = (const char *)c->base + c->pos;
    c->pos = end ? (size_t)(end + 1 - c->base) : c->len;
    return end;
}
