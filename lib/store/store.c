#include "lib/store/store.h"

#include "lib/base/file.h"
#include "lib/store/aggregates/compaction.h"
#include "lib/store/ingest/catalog.h"
#include "lib/store/retention/sweep.h"
#include "lib/store/retention/tombstones.h"
#include "lib/store/schema.h"

#include <sys/stat.h>
#include <unistd.h>

static bool open_writer(struct store *store, struct err *err) {
    char log[PATH_MAX];
    struct stat status;
    int64_t clock_ms;
    if (!path_format(log, err, "%s-wal", store->path) ||
        !db_open(&store->writer, store->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, store->vfs, err))
        return false;
    bool had_log = stat(log, &status) == 0;
    bool log_has_data = had_log && status.st_size > 0;
    /* SQLite would take either for a new database, and delete the log. */
    if (stat(store->path, &status) == 0 && (status.st_size == 1 || (status.st_size == 0 && log_has_data)))
        return err_damaged(err, "%s", status.st_size ? "only one byte is left" : "it is empty, but its log is not");
    if (!schema_prepare(store, err) || !db_int(&store->writer, &clock_ms, err, "SELECT clock_ms FROM state") ||
        !db_int(&store->writer, &store->last_id, err,
                "SELECT max(last_id, (SELECT ifnull(max(revision), 0) FROM service)) FROM state")) {
        /* Closing would otherwise move the log into a database that has been refused. */
        store->damaged = had_log;
        return false;
    }
    store->clock = trusted_clock_from(clock_ms);
    return true;
}

/* The index of the log is a file that is made at each start, and a full disk has no room for it. SQLite's "unix-excl"
 * keeps it in memory instead, at the price of locking other programs out. */
static bool open_writer_without_room(struct store *store, struct err *err) {
    if (store->vfs || sqlite3_extended_errcode(store->writer.handle) != SQLITE_IOERR_SHMSIZE)
        return false;
    db_close(&store->writer);
    store->damaged = false;
    return ((store->vfs = strdup("unix-excl")) || err_nomem(err)) && open_writer(store, err);
}

bool store_open(const struct store_options *options, struct store **out, struct err *err) {
    struct store *store = malloc(sizeof *store);
    if (!store)
        return err_nomem(err);
    *store = (struct store){
        .steady_ms = options->steady_ms ? options->steady_ms : time_monotonic_ms,
        .upkeep_turnstile = PTHREAD_MUTEX_INITIALIZER,
        .upkeep_lock = PTHREAD_MUTEX_INITIALIZER,
        .turnstile = PTHREAD_MUTEX_INITIALIZER,
        .active_bound = UINT64_MAX,
        .write_lock = PTHREAD_MUTEX_INITIALIZER,
        .catalogs.lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .limits = options->limits,
    };
    if ((!options->vfs || (store->vfs = strdup(options->vfs)) || err_nomem(err)) &&
        path_format(store->path, err, "%s/" STORE_FILE_NAME, options->dir) &&
        (open_writer(store, err) || open_writer_without_room(store, err) || err_prefix(err, "%s", store->path))) {
        /* What a crash left in the log may never have been synced, and is about to be acknowledged as a repeat. */
        store_empty_log(store);
        store_make_reserve(store, options->reserve_bytes);
        *out = store;
        return true;
    }
    store_close(store);
    return false;
}

static void drop_caches(struct store *store) {
    store_close_idle_readers(store);
    catalog_cache_trim(&store->catalogs, 0);
}

void store_close(struct store *store) {
    if (!store)
        return;
    drop_caches(store);
    compaction_abandon(store);
    purge_abandon(store);
    sweep_abandon(store);
    vec_deinit(&store->catalogs.catalogs);
    if (store->damaged)
        sqlite3_db_config(store->writer.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    db_close(&store->writer);
    free(store->vfs);
    free(store);
}

void store_release_memory(struct store *store) {
    drop_caches(store);
    store_empty_log(store);
    store_lock_writer(store);
    sqlite3_db_release_memory(store->writer.handle);
    store_unlock_writer(store);
}

void store_set_limits(struct store *store, const struct store_limits *limits) {
    pthread_mutex_lock(&store->lock);
    store->limits = *limits;
    pthread_mutex_unlock(&store->lock);
}

static bool copy_pages(struct store *store, const char *path, struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    SCOPED(db_close) struct db copy = {0};
    if (!store_reader_open(store, NULL, &reader, err) || !db_open(&copy, path, SQLITE_OPEN_READWRITE, NULL, err) ||
        !db_script(&copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF", err))
        return false;
    sqlite3_backup *backup = sqlite3_backup_init(copy.handle, "main", reader->db.handle, "main");
    if (!backup)
        return db_fail(&copy, sqlite3_extended_errcode(copy.handle), err);
    int code = sqlite3_backup_step(backup, -1);
    sqlite3_backup_finish(backup);
    return code == SQLITE_DONE || db_fail(&copy, code, err);
}

bool store_backup(struct store *store, const char *dir, struct err *err) {
    char path[PATH_MAX];
    SCOPED(file_draft_deinit) struct file_draft draft = {0};
    if (!path_format(path, err, "%s/" STORE_FILE_NAME, dir))
        return false;
    if (access(path, F_OK) == 0)
        return err_set(err, ERR_USAGE, "%s exists already", path);
    return file_draft_init(&draft, path, err) &&
           (copy_pages(store, draft.temporary, err) || err_prefix(err, "cannot write %s", path)) &&
           file_draft_commit(&draft, err);
}
