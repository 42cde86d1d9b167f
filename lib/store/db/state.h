/* What an open store keeps in memory. Only lib/store and lib/select look inside. */
#pragma once

#include "lib/store/db/clock.h"
#include "lib/store/db/db.h"
#include "lib/store/db/limits.h"
#include "lib/store/db/period.h"

#include <limits.h>
#include <pthread.h>

enum { IDLE_READERS = 4 };

struct store_reader {
    struct store *store;
    struct db db;
    struct resolutions *resolutions; /* what lib/select has resolved in this view, or NULL */
    void (*forget)(struct resolutions *resolutions);
    const struct elsewhere *elsewhere; /* see lib/select/elsewhere.h; NULL if it reads this store alone */
    struct fleet *fleet;
};

struct catalog_cache {
    pthread_mutex_t lock;
    VEC(struct catalog *) catalogs; /* the most recently used is last */
};

/* Locks are taken in the order in which they stand here. */
struct store {
    char path[PATH_MAX];
    char *vfs;
    int64_t (*steady_ms)(void);

    pthread_mutex_t upkeep_turnstile; /* held while waiting for the next lock, so that a delete gets its turn */
    pthread_mutex_t upkeep_lock;      /* held by whatever removes data or adds a partial */
    size_t next_task;
    bool shrinking;                /* data has gone, and its pages should go back to the file system */
    struct compaction *compaction; /* these three are jobs that take several steps, or NULL */
    struct purge *purge;
    struct sweep *sweep;

    pthread_mutex_t turnstile; /* likewise, so that no writer has two turns in a row */
    pthread_mutex_t write_lock;
    struct db writer;
    int synchronous;
    int64_t last_id;       /* of a report or a revision */
    int64_t noted_ms;      /* the trusted time that is stored */
    uint64_t active_bound; /* there are no more active series than this */
    int64_t active_counted_ms;
    struct {
        int64_t service;
        struct period period;
        bool added;       /* a report, since compaction began */
        unsigned changed; /* a bit for each kind of sum that has, since its last step began */
    } compacting;
    uint64_t reserve_bytes;
    atomic_bool reserve_spent;
    atomic_bool short_of_room;     /* a write has found the disk full since the last upload was stored */
    atomic_bool damaged;           /* nothing more is written */
    _Atomic int64_t backfilled_ms; /* when a dump last came that was past keep-detail already */

    struct catalog_cache catalogs;

    pthread_mutex_t lock; /* for the rest */
    struct store_limits limits;
    struct trusted_clock clock;
    struct {
        int64_t service, time_ms, arrived_ms;
    } last_added;
    struct store_reader *idle_readers[IDLE_READERS];
    size_t idle_reader_count;
};

static inline struct store_limits store_limits_now(struct store *store) {
    pthread_mutex_lock(&store->lock);
    struct store_limits limits = store->limits;
    pthread_mutex_unlock(&store->lock);
    return limits;
}

static inline int64_t store_trusted_time(struct store *store, int64_t now_ms) {
    pthread_mutex_lock(&store->lock);
    int64_t trusted_ms = trusted_clock_read(&store->clock, now_ms, store->steady_ms());
    pthread_mutex_unlock(&store->lock);
    return trusted_ms;
}
