#include "lib/store/schema.h"

#include "lib/store/migrate.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    APPLICATION_ID = 0x6d706664, /* "mpfd" */
    /* A larger store would take too long to start. Damage in it is found when it is read, or by `verify`. */
    MOST_BYTES_CHECKED = 256 << 20,
};

static const char *const migrations[] = {
#define FILE_ROW(name, content) content,
#include "migrations.inc"
#undef FILE_ROW
};

static bool check_pages(struct db *db, struct err *err) {
    int64_t bytes;
    if (!db_int(db, &bytes, err, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))
        return false;
    if (bytes > MOST_BYTES_CHECKED)
        return true;
    SCOPED(rows_end) struct rows rows = db_rows(db, err, "PRAGMA quick_check(1)");
    if (!rows_next(&rows))
        return rows_ok(&rows);
    const char *finding = rows_text(&rows, 0);
    const char *last_line = strrchr(finding, '\n');
    return strcmp(finding, "ok") == 0 || err_damaged(err, "%s", last_line ? last_line + 1 : finding);
}

static bool read_version(struct db *db, int64_t *version, struct err *err) {
    int64_t application;
    int64_t tables;
    if (!db_int(db, &application, err, "PRAGMA application_id") || !db_int(db, version, err, "PRAGMA user_version"))
        return false;
    if (application == APPLICATION_ID && *version > (int64_t)COUNT_OF(migrations))
        return err_set(err, ERR_UNSUPPORTED,
                       "a newer memprofd wrote this store (its version is %" PRId64 ", and this one knows up to %zu)",
                       *version, COUNT_OF(migrations));
    if (!db_int(db, &tables, err, "SELECT count(*) FROM sqlite_schema"))
        return false;
    if (application == APPLICATION_ID ? *version < 1 : application || tables || *version)
        return err_set(err, ERR_UNSUPPORTED, "this database is not a memprofd store");
    return true;
}

/* In one transaction, so that a store is either old or new whenever the daemon is killed. */
static bool migrate(struct store *store, size_t version, struct err *err) {
    struct db *db = &store->writer;
    char stamp[128];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %zu; COMMIT", APPLICATION_ID,
             COUNT_OF(migrations));
    if (!db_script(db, "BEGIN IMMEDIATE", err))
        return false;
    for (; version < COUNT_OF(migrations); version++)
        if (!db_script(db, migrations[version], err) ||
            (version + 1 == MIGRATE_PROFILES_AFTER && !migrate_profiles(store, err)))
            return false;
    return db_script(db, stamp, err);
}

bool schema_prepare(struct store *store, struct err *err) {
    struct db *db = &store->writer;
    int64_t version;
    if (!read_version(db, &version, err) || !check_pages(db, err))
        return false;
    if (version == 0 && !db_script(db, "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL", err))
        return false;
    if (!db_script(db,
                   "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 512;"
                   "PRAGMA journal_size_limit = 8388608; PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY;"
                   "PRAGMA cache_size = -16384",
                   err))
        return false;
    return (size_t)version == COUNT_OF(migrations) || migrate(store, (size_t)version, err);
}
