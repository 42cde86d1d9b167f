#include "lib/store/upkeep.h"

enum {
    PAGES_PER_STEP = 2048,
    /* Roll-ups free pages all the time, and new profiles soon fill them. */
    LEAST_IDLE_PAGES = 64,
    IDLE_PAGE_SHARE = 16,
};

/* The log starts over only when no reader is behind it. If ours always were, it would grow, and every commit would
 * try a checkpoint and wait for the disk. */
bool upkeep_write(struct upkeep *upkeep, write_fn *write, void *context, struct err *err) {
    store_reader_pause(upkeep->reader);
    return store_write(upkeep->store, MAY_BE_LOST, write, context, err) && store_reader_refresh(upkeep->reader, err);
}

static bool release_pages(struct db *db, void *context, struct err *err) {
    char sql[64];
    (void)context;
    snprintf(sql, sizeof sql, "PRAGMA incremental_vacuum(%d)", PAGES_PER_STEP);
    return db_script(db, sql, err);
}

bool upkeep_shrink(struct upkeep *upkeep, struct err *err) {
    struct store *store = upkeep->store;
    int64_t pages;
    int64_t idle;
    if (!db_int(&upkeep->reader->db, &pages, err, "PRAGMA page_count") ||
        !db_int(&upkeep->reader->db, &idle, err, "PRAGMA freelist_count"))
        return false;
    store->shrinking |= idle >= LEAST_IDLE_PAGES && idle >= pages / IDLE_PAGE_SHARE;
    if (!store->shrinking)
        return true;
    if (idle > 0) {
        upkeep->worked = true;
        return upkeep_write(upkeep, release_pages, NULL, err);
    }
    /* The file is cut only when the log is moved into it, which waits for no reader, ours included. */
    store_reader_close(&upkeep->reader);
    store->shrinking = !store_empty_log(store);
    if (store->shrinking)
        upkeep->next_ms = time_sooner(upkeep->next_ms, upkeep->now_ms + SECOND_MS);
    return true;
}

bool store_maintain(struct store *store, int64_t now_ms, int64_t *next_ms, struct err *err) {
    /* The size cap comes after the sweep, so that it takes no profile for the sake of stacks that nothing uses. */
    static upkeep_fn *const kinds[] = {upkeep_retention, upkeep_baselines, upkeep_fold,  upkeep_sweep,
                                       upkeep_size,      upkeep_rollups,   upkeep_shrink};
    pthread_mutex_lock(&store->upkeep_lock);
    struct upkeep upkeep = {.store = store,
                            .limits = store_limits_now(store),
                            .now_ms = now_ms,
                            .trusted_ms = store_trusted_time(store, now_ms),
                            .next_ms = TIME_NONE};
    bool ok = store_reader_open(store, NULL, &upkeep.reader, err);
    for (size_t i = 0; ok && !upkeep.worked && i < COUNT_OF(kinds); i++)
        ok = kinds[i](&upkeep, err);
    store_reader_close(&upkeep.reader);
    pthread_mutex_unlock(&store->upkeep_lock);
    if (ok)
        *next_ms = upkeep.worked ? now_ms : upkeep.next_ms;
    return ok;
}
