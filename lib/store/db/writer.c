#include "lib/store/db/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct reserve_path {
    char s[PATH_MAX + sizeof "-reserve"];
};

static struct reserve_path reserve_path(const struct store *store) {
    struct reserve_path path;
    snprintf(path.s, sizeof path.s, "%s-reserve", store->path);
    return path;
}

/* The file has blocks but no length, so a copy of the folder does not carry it. False if the disk lacks the room. */
static bool allocate_reserve(const struct store *store) {
    int fd = open(reserve_path(store).s, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    bool allocated = fd >= 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)store->reserve_bytes) == 0;
    bool full = !allocated && (errno == ENOSPC || errno == EDQUOT);
    if (fd >= 0)
        close(fd);
    if (!allocated)
        unlink(reserve_path(store).s);
    return !full;
}

void store_make_reserve(struct store *store, uint64_t most_bytes) {
    enum { DISK_SHARE = 8, BLOCK_BYTES = 512 };
    struct statvfs disk;
    struct stat held = {0};
    if (!most_bytes || statvfs(store->path, &disk) != 0)
        return;
    stat(reserve_path(store).s, &held);
    uint64_t held_bytes = (uint64_t)held.st_blocks * BLOCK_BYTES;
    uint64_t wanted_bytes = MIN(most_bytes, disk.f_blocks / DISK_SHARE * disk.f_frsize);
    store->reserve_bytes = MIN(wanted_bytes, held_bytes + (disk.f_bavail / 2 * disk.f_frsize));
    if (store->reserve_bytes > held_bytes)
        allocate_reserve(store);
}

void store_lock_writer(struct store *store) {
    pthread_mutex_lock(&store->turnstile);
    pthread_mutex_lock(&store->write_lock);
    pthread_mutex_unlock(&store->turnstile);
}

void store_unlock_writer(struct store *store) {
    pthread_mutex_unlock(&store->write_lock);
}

static bool empty_log(struct store *store) {
    sqlite3 *handle = store->writer.handle;
    sqlite3_busy_timeout(handle, 0);
    bool emptied =
        !store->damaged && sqlite3_wal_checkpoint_v2(handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) == SQLITE_OK;
    sqlite3_busy_timeout(handle, DB_BUSY_TIMEOUT_MS);
    return emptied;
}

bool store_empty_log(struct store *store) {
    store_lock_writer(store);
    bool emptied = empty_log(store);
    store_unlock_writer(store);
    return emptied;
}

static bool set_synchronous(struct store *store, bool durable, struct err *err) {
    int wanted = 1 + durable;
    if (store->synchronous != wanted &&
        !db_script(&store->writer, durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL", err))
        return false;
    store->synchronous = wanted;
    return true;
}

static bool transact(struct store *store, unsigned flags, write_fn *write, void *context, struct err *err) {
    struct db *db = &store->writer;
    db->full = false;
    db_roll_back(db); /* in case memory was too short for that last time */
    if (set_synchronous(store, flags & WRITE_DURABLE, err) && db_run(db, err, "BEGIN IMMEDIATE") &&
        write(db, context, err) && db_run(db, err, "COMMIT")) {
        if (flags == WRITE_DURABLE)
            store->short_of_room = false;
        return true;
    }
    if (db->full)
        store->short_of_room = true;
    db_roll_back(db);
    store->noted_ms = 0;
    if (db->corrupt)
        store->damaged = true;
    return false;
}

/* While the reserve is spent, only removals may write, as anything else would use up their room. */
bool store_write_locked(struct store *store, unsigned flags, write_fn *write, void *context, struct err *err) {
    if (store->damaged)
        return err_damaged(err, "nothing more is written to %s; restore a backup", store->path);
    if (store->reserve_spent) {
        empty_log(store);
        if (!(flags & WRITE_REMOVES) && !allocate_reserve(store))
            return db_fail(&store->writer, SQLITE_FULL, err);
        store->reserve_spent = flags & WRITE_REMOVES;
    }
    if (transact(store, flags, write, context, err))
        return true;
    if (!(flags & WRITE_REMOVES) || !store->writer.full || store->reserve_spent || !store->reserve_bytes)
        return false;
    unlink(reserve_path(store).s);
    store->reserve_spent = true;
    empty_log(store);
    return transact(store, flags, write, context, err);
}

bool store_write(struct store *store, unsigned flags, write_fn *write, void *context, struct err *err) {
    store_lock_writer(store);
    bool ok = store_write_locked(store, flags, write, context, err);
    store_unlock_writer(store);
    return ok;
}

/* Seldom, as it is one more page for a commit to write. */
bool store_note_time(struct store *store, int64_t trusted_ms, struct err *err) {
    if (trusted_ms / MINUTE_MS == store->noted_ms / MINUTE_MS)
        return true;
    store->noted_ms = trusted_ms;
    return db_run(&store->writer, err, "UPDATE state SET clock_ms = ?", DB_INT(trusted_ms));
}

/* The log starts over only when no reader is behind it. If ours always were, it would grow, and every commit would
 * try a checkpoint and wait for the disk. */
bool upkeep_write(struct upkeep *upkeep, unsigned flags, write_fn *write, void *context, struct err *err) {
    upkeep->worked = true;
    upkeep->store->shrinking |= flags & WRITE_REMOVES;
    store_reader_pause(upkeep->reader);
    return store_write(upkeep->store, flags, write, context, err) && store_reader_refresh(upkeep->reader, err);
}

void upkeep_wake_at(struct upkeep *upkeep, int64_t trusted_ms) {
    int64_t wait_ms = MAX(trusted_ms - upkeep->trusted_ms, 1);
    if (upkeep->trusted_ms != upkeep->now_ms)
        wait_ms = MIN(wait_ms, HOUR_MS); /* the doubt about the wall clock will end */
    upkeep->next_ms = time_sooner(upkeep->next_ms, upkeep->now_ms + wait_ms);
}
