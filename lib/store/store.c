/* Opening and closing the store, its connections and its transactions. */
#include "lib/base/file.h"
#include "lib/store/internal.h"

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
    if (!schema_prepare(&store->writer, err) || !db_int(&store->writer, &clock_ms, err, "SELECT clock_ms FROM state")) {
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
        .upkeep_lock = PTHREAD_MUTEX_INITIALIZER,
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
        *out = store;
        return true;
    }
    store_close(store);
    return false;
}

static void reader_destroy(struct store_reader *reader) {
    db_close(&reader->db);
    free(reader);
}

static struct store_reader *take_idle_reader(struct store *store) {
    pthread_mutex_lock(&store->lock);
    struct store_reader *reader = store->idle_reader_count ? store->idle_readers[--store->idle_reader_count] : NULL;
    pthread_mutex_unlock(&store->lock);
    return reader;
}

static void drop_caches(struct store *store) {
    for (struct store_reader *reader; (reader = take_idle_reader(store));)
        reader_destroy(reader);
    catalog_cache_trim(&store->catalogs, 0);
}

void store_close(struct store *store) {
    if (!store)
        return;
    drop_caches(store);
    vec_deinit(&store->catalogs.catalogs);
    if (store->damaged)
        sqlite3_db_config(store->writer.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    db_close(&store->writer);
    free(store->vfs);
    free(store);
}

bool store_empty_log(struct store *store) {
    sqlite3 *handle = store->writer.handle;
    pthread_mutex_lock(&store->write_lock);
    sqlite3_busy_timeout(handle, 0);
    bool emptied =
        !store->damaged && sqlite3_wal_checkpoint_v2(handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) == SQLITE_OK;
    sqlite3_busy_timeout(handle, DB_BUSY_TIMEOUT_MS);
    pthread_mutex_unlock(&store->write_lock);
    return emptied;
}

void store_release_memory(struct store *store) {
    drop_caches(store);
    store_empty_log(store);
    pthread_mutex_lock(&store->write_lock);
    sqlite3_db_release_memory(store->writer.handle);
    pthread_mutex_unlock(&store->write_lock);
}

void store_set_limits(struct store *store, const struct store_limits *limits) {
    pthread_mutex_lock(&store->lock);
    store->limits = *limits;
    pthread_mutex_unlock(&store->lock);
}

struct store_limits store_limits_now(struct store *store) {
    pthread_mutex_lock(&store->lock);
    struct store_limits limits = store->limits;
    pthread_mutex_unlock(&store->lock);
    return limits;
}

int64_t store_trusted_time(struct store *store, int64_t now_ms) {
    pthread_mutex_lock(&store->lock);
    int64_t trusted_ms = trusted_clock_read(&store->clock, now_ms, store->steady_ms());
    pthread_mutex_unlock(&store->lock);
    return trusted_ms;
}

/* False if the transaction could not be ended. */
static bool roll_back(struct db *db) {
    struct err ignored;
    return sqlite3_get_autocommit(db->handle) || db_run(db, &ignored, "ROLLBACK");
}

bool store_write_locked(struct store *store, enum durability durability, write_fn *write, void *context,
                        struct err *err) {
    struct db *db = &store->writer;
    if (store->damaged)
        return err_damaged(err, "nothing more is written to %s; restore a backup", store->path);
    roll_back(db); /* in case memory was too short for that last time */
    if (db_script(db, durability == DURABLE ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL", err) &&
        db_run(db, err, "BEGIN IMMEDIATE") && write(db, context, err) && db_run(db, err, "COMMIT"))
        return true;
    roll_back(db);
    if (db->corrupt)
        store->damaged = true;
    return false;
}

bool store_write(struct store *store, enum durability durability, write_fn *write, void *context, struct err *err) {
    pthread_mutex_lock(&store->write_lock);
    bool ok = store_write_locked(store, durability, write, context, err);
    pthread_mutex_unlock(&store->write_lock);
    return ok;
}

bool service_touch(struct db *db, int64_t service, struct err *err) {
    return db_run(db, err, "UPDATE state SET revision = revision + 1") &&
           db_run(db, err, "UPDATE service SET revision = (SELECT revision FROM state) WHERE id = ?", DB_INT(service));
}

bool service_reach(struct db *db, int64_t service, int64_t reach_ms, struct err *err) {
    return db_run(db, err, "UPDATE service SET reach_ms = ?1 WHERE id = ?2 AND reach_ms < ?1", DB_INT(reach_ms),
                  DB_INT(service));
}

bool store_note_time(struct db *db, int64_t trusted_ms, struct err *err) {
    return db_run(db, err, "UPDATE state SET clock_ms = ?", DB_INT(trusted_ms));
}

void store_reader_pause(struct store_reader *reader) {
    roll_back(&reader->db);
}

bool store_reader_refresh(struct store_reader *reader, struct err *err) {
    store_reader_pause(reader);
    /* A view is fixed by its first read. */
    return db_run(&reader->db, err, "BEGIN") && db_run(&reader->db, err, "SELECT 1 FROM state");
}

bool store_reader_open(struct store *store, const atomic_bool *cancelled, struct store_reader **out, struct err *err) {
    struct store_reader *reader = take_idle_reader(store);
    if (!reader && !(reader = calloc(1, sizeof *reader)))
        return err_nomem(err);
    reader->store = store;
    if ((!reader->db.handle && !db_open(&reader->db, store->path, SQLITE_OPEN_READONLY, store->vfs, err)) ||
        !store_reader_refresh(reader, err)) {
        reader_destroy(reader);
        return false;
    }
    reader->db.cancelled = cancelled;
    *out = reader;
    return true;
}

void store_reader_close(struct store_reader **reader) {
    if (!*reader)
        return;
    struct store *store = (*reader)->store;
    (*reader)->db.cancelled = NULL;
    if ((*reader)->db.corrupt)
        store->damaged = true;
    bool reusable = roll_back(&(*reader)->db);
    pthread_mutex_lock(&store->lock);
    reusable = reusable && store->idle_reader_count < IDLE_READERS;
    if (reusable)
        store->idle_readers[store->idle_reader_count++] = *reader;
    pthread_mutex_unlock(&store->lock);
    if (!reusable)
        reader_destroy(*reader);
    *reader = NULL;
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
