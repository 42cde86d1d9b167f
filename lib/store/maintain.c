/* The tasks of upkeep take turns, so that none starves another. */
#include "lib/store/aggregates/compaction.h"
#include "lib/store/retention/downsample.h"
#include "lib/store/retention/expire.h"
#include "lib/store/retention/sweep.h"
#include "lib/store/retention/tombstones.h"
#include "lib/store/store.h"

#include <stdio.h>

enum {
    LOG_BYTES_PER_PAGE = 24 << 10, /* itself, and those that point at it */
    /* Partials free pages all the time, and new profiles soon fill them. */
    LEAST_IDLE_PAGES = 64,
    IDLE_PAGE_SHARE = 16,
};

static bool release_pages(struct db *db, void *store, struct err *err) {
    char sql[64];
    snprintf(sql, sizeof sql, "PRAGMA incremental_vacuum(%zu)", store_step_size(store, LOG_BYTES_PER_PAGE));
    return db_script(db, sql, err);
}

/* A purge would soon delete the pages that are moved now, but a full disk cannot wait for its end. */
static bool upkeep_shrink(struct upkeep *upkeep, struct err *err) {
    struct store *store = upkeep->store;
    int64_t pages, idle;
    if (upkeep->purging && !store->short_of_room)
        return true;
    if (!db_int(&upkeep->reader->db, &idle, err, "PRAGMA freelist_count") ||
        (idle >= LEAST_IDLE_PAGES && !db_int(&upkeep->reader->db, &pages, err, "PRAGMA page_count")))
        return false;
    store->shrinking |= idle >= LEAST_IDLE_PAGES && idle >= pages / IDLE_PAGE_SHARE;
    if (!store->shrinking)
        return true;
    if (idle > 0)
        return upkeep_write(upkeep, WRITE_REMOVES, release_pages, store, err);
    /* The file is cut only when the log is moved into it, which waits for no reader, ours included. */
    store_reader_pause(upkeep->reader);
    store->shrinking = !store_empty_log(store);
    if (store->shrinking)
        upkeep->next_ms = time_sooner(upkeep->next_ms, upkeep->now_ms + SECOND_MS);
    return store_reader_refresh(upkeep->reader, err);
}

static void lock_upkeep(struct store *store) {
    pthread_mutex_lock(&store->upkeep_turnstile);
    pthread_mutex_lock(&store->upkeep_lock);
    pthread_mutex_unlock(&store->upkeep_turnstile);
}

/* What waits for a purge comes right after it, and before what starts the next one. On a full disk a task that fails
 * leaves its turn to those that may make room. */
static bool take_turn(struct upkeep *upkeep, struct err *err) {
    static upkeep_fn *const tasks[] = {upkeep_purge,   upkeep_downsample, upkeep_baselines, upkeep_sweep,
                                       upkeep_compact, upkeep_shrink,     upkeep_retention, upkeep_size};
    struct store *store = upkeep->store;
    int64_t tombstone;
    if (!db_int(&upkeep->reader->db, &tombstone, err, "SELECT 1 FROM tombstone LIMIT 1"))
        return false;
    upkeep->purging = tombstone != DB_NONE;
    for (size_t i = 0; !upkeep->worked && i < COUNT_OF(tasks); i++) {
        if (tasks[store->next_task++ % COUNT_OF(tasks)](upkeep, err))
            continue;
        if (err->cause != ERR_UNAVAILABLE || !store->short_of_room || !store_reader_refresh(upkeep->reader, err))
            return false;
        upkeep->worked = false;
        upkeep->troubled = true;
    }
    return upkeep->worked || !upkeep->troubled;
}

bool store_maintain(struct store *store, int64_t now_ms, int64_t *next_ms, struct err *err) {
    lock_upkeep(store);
    struct upkeep upkeep = {.store = store,
                            .limits = store_limits_now(store),
                            .now_ms = now_ms,
                            .trusted_ms = store_trusted_time(store, now_ms),
                            .next_ms = TIME_NONE};
    bool ok = store_reader_open(store, NULL, &upkeep.reader, err) && take_turn(&upkeep, err);
    store_reader_close(&upkeep.reader);
    pthread_mutex_unlock(&store->upkeep_lock);
    if (ok)
        *next_ms = upkeep.worked ? now_ms : upkeep.next_ms;
    return ok;
}

struct deletion {
    tombstone_list tombstones;
    uint64_t profiles;
    struct period times; /* of the reports of the service in hand */
};

static bool count_deleted(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct deletion *deletion = context;
    struct chunk_summary summary;
    if (!scan_summarize(scan, chunk, &summary, err))
        return false;
    if (summary.reports)
        deletion->times = period_hull(deletion->times, (struct period){summary.first_ms, summary.last_ms + 1});
    deletion->profiles += chunk->kind.flags & CHUNK_PEAK && !scan->filter.selection->profile_id ? 0 : summary.reports;
    return true;
}

static bool delete_from_service(void *context, struct scan *scan, struct err *err) {
    struct deletion *deletion = context;
    deletion->times = (struct period){0};
    scan->peaks = true;
    if (!scan_chunks(scan, count_deleted, deletion, err))
        return false;
    struct new_tombstone tombstone = {scan->service.id, scan->service.revision, *scan->filter.selection,
                                      deletion->times};
    return !period_ms(deletion->times) || vec_push(&deletion->tombstones, tombstone) || err_nomem(err);
}

bool store_delete(struct store *store, const struct selection *selection, uint64_t *deleted, struct err *err) {
    struct deletion deletion = {0};
    struct store_reader *reader = NULL;
    lock_upkeep(store);
    bool ok = store_reader_open(store, NULL, &reader, err) &&
              scan_services(&reader->db, selection, delete_from_service, &deletion, err);
    store_reader_close(&reader);
    ok = ok && tombstones_write(store, &deletion.tombstones, false, err);
    pthread_mutex_unlock(&store->upkeep_lock);
    vec_deinit(&deletion.tombstones);
    if (ok)
        *deleted = deletion.profiles;
    return ok;
}
