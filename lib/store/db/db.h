/* One SQLite connection, with its statements kept prepared and its failures turned into struct err.
 * Thread: one at a time. SQL must be a string literal, since its address finds the prepared statement, and one
 * statement cannot run inside itself.
 *
 *     SCOPED(rows_end) struct rows rows = db_rows(db, err, "SELECT name FROM service WHERE id > ?", DB_INT(id));
 *     while (rows_next(&rows))
 *         use(rows_text(&rows, 0));
 *     return rows_ok(&rows);
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/vec.h"

#include <sqlite3.h>
#include <stdatomic.h>

/* Stands for NULL, in both directions. It equals TIME_NONE. */
#define DB_NONE INT64_MIN

enum { DB_BUSY_TIMEOUT_MS = 5000 };

struct prepared {
    const char *sql;
    sqlite3_stmt *statement;
};

/* Must not move while it is open. */
struct db {
    sqlite3 *handle;
    VEC(struct prepared) prepared;
    const atomic_bool *cancelled; /* may be NULL */
    bool full;                    /* the disk had no room */
    bool corrupt;                 /* SQLite has met a damaged page */
};

/* Borrows its text or bytes until the rows end. */
struct db_value {
    int type;
    int64_t integer;
    struct bytes bytes;
};

#define DB_INT(value) {.type = SQLITE_INTEGER, .integer = (int64_t)(value)}
#define DB_TEXT(text) {.type = SQLITE_TEXT, .bytes.data = (const uint8_t *)(text)}
#define DB_BLOB(...) {.type = SQLITE_BLOB, .bytes = __VA_ARGS__}
#define DB_VALUES(...) ((const struct db_value[]){__VA_ARGS__ __VA_OPT__(, ){0}})

struct rows {
    struct db *db;
    sqlite3_stmt *statement;
    struct err *err;
    bool failed;
};

/* *db starts zeroed, and the caller closes it even after a failure. */
bool db_open(struct db *db, const char *path, int flags, const char *vfs, struct err *err);
void db_close(struct db *db);
/* Fills *err from a result code and is false. */
bool db_fail(struct db *db, int code, struct err *err);
/* Fails once the connection's work has been cancelled. */
bool db_go_on(const struct db *db, struct err *err);
/* Ends the transaction, if there is one. False if that failed. */
bool db_roll_back(struct db *db);
/* Runs any number of statements without keeping them. */
bool db_script(struct db *db, const char *sql, struct err *err);

struct rows db_query(struct db *db, const char *sql, const struct db_value *values, struct err *err);
bool db_query_int(struct db *db, const char *sql, const struct db_value *values, int64_t *out, struct err *err);

#define db_rows(db, err, sql, ...) db_query(db, sql, DB_VALUES(__VA_ARGS__), err)
/* Runs a statement to its end. *out is the first column of the last row, or DB_NONE. */
#define db_int(db, out, err, sql, ...) db_query_int(db, sql, DB_VALUES(__VA_ARGS__), out, err)
#define db_run(db, err, sql, ...) db_query_int(db, sql, DB_VALUES(__VA_ARGS__), &(int64_t){0}, err)

/* Runs `find`, and `add` with the same values if that gave no row. `added` may be NULL. */
bool db_find_or_add(struct db *db, const char *find, const char *add, const struct db_value *values, int64_t *id,
                    bool *added, struct err *err);

/* False at the end, and after a failure. */
bool rows_next(struct rows *rows);
/* Steps to a row that must exist; its absence is damage to the named thing. */
bool rows_need(struct rows *rows, const char *what, int64_t id);
void rows_end(struct rows *rows);

static inline bool rows_ok(const struct rows *rows) {
    return !rows->failed;
}

/* Columns of the current row. Text and bytes last until the next step; NULL reads as empty. */
int64_t rows_int(const struct rows *rows, int column);
const char *rows_text(const struct rows *rows, int column);
struct bytes rows_blob(const struct rows *rows, int column);

/* Takes a string with its NUL out of a blob; false if there is no NUL. */
bool stored_text_take(struct cursor *c, const char **out);

/* Fails with ERR_DAMAGED. */
#define err_damaged(err, ...) err_set(err, ERR_DAMAGED, "the store is damaged: " __VA_ARGS__)
