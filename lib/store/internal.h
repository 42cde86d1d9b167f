/* What the files of lib/store share. */
#pragma once

#include "lib/store/catalog.h"
#include "lib/store/clock.h"
#include "lib/store/select.h"

#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

/* For comparison functions: -1, 0 or 1. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

typedef unsigned __int128 uint128_t;

enum { IDLE_READERS = 4 };

struct store_reader {
    struct store *store;
    struct db db;
};

/* Locks are taken in the order in which they stand here. */
struct store {
    char path[PATH_MAX];
    char *vfs;
    int64_t (*steady_ms)(void);

    pthread_mutex_t upkeep_lock; /* held by whatever removes data or adds a roll-up */
    bool shrinking;              /* data has gone, and its pages should go back to the file system */

    pthread_mutex_t write_lock;
    struct db writer;
    atomic_bool damaged; /* nothing more is written */

    struct catalog_cache catalogs;

    pthread_mutex_t lock; /* for the rest */
    struct store_limits limits;
    struct trusted_clock clock;
    struct store_reader *idle_readers[IDLE_READERS];
    size_t idle_reader_count;
};

struct store_limits store_limits_now(struct store *store);
int64_t store_trusted_time(struct store *store, int64_t now_ms);

/* Runs `write` in a transaction on the writer's connection, and commits it unless that fails. A transaction that is
 * not durable may be lost, whole, in a power cut. */
typedef bool write_fn(struct db *db, void *context, struct err *err);
enum durability { MAY_BE_LOST, DURABLE };
bool store_write(struct store *store, enum durability durability, write_fn *write, void *context, struct err *err);
/* The same for a caller that holds the write lock. */
bool store_write_locked(struct store *store, enum durability durability, write_fn *write, void *context,
                        struct err *err);
/* Moves the write-ahead log into the database and empties it, unless a reader still needs it. Says if it did. */
bool store_empty_log(struct store *store);
/* Ends a reader's view of the store. It must be refreshed before it reads again. */
void store_reader_pause(struct store_reader *reader);
/* Moves a reader on to the newest state of the store. */
bool store_reader_refresh(struct store_reader *reader, struct err *err);
/* Gives the service a new revision. */
bool service_touch(struct db *db, int64_t service, struct err *err);
/* Notes that one of the service's reports stands for this long after its time. */
bool service_reach(struct db *db, int64_t service, int64_t reach_ms, struct err *err);
/* Keeps the trusted time for the next start. */
bool store_note_time(struct db *db, int64_t trusted_ms, struct err *err);

/* Checks the database on this connection, and creates or migrates its tables. */
bool schema_prepare(struct db *db, struct err *err);

/* For times that are not negative. */
static inline int64_t time_floor(int64_t ms, int64_t step_ms) {
    return ms - (ms % step_ms);
}

static inline int64_t time_ceil(int64_t ms, int64_t step_ms) {
    return time_floor(ms + step_ms - 1, step_ms);
}

/* The sooner of two times, either of which may be TIME_NONE. */
static inline int64_t time_sooner(int64_t a, int64_t b) {
    return a == TIME_NONE || (b != TIME_NONE && b < a) ? b : a;
}

/* Takes ranges in the order of their starts, and gives how much each adds to their union. */
static inline int64_t time_cover(int64_t *covered_until_ms, int64_t from_ms, int64_t end_ms) {
    int64_t added_ms = MAX(end_ms - MAX(from_ms, *covered_until_ms), 0);
    *covered_until_ms = MAX(*covered_until_ms, end_ms);
    return added_ms;
}

/* qsort, for items that are often in order already, and for none at all. */
static inline void sort_unless_sorted(void *items, size_t count, size_t item_bytes,
                                      int (*compare)(const void *, const void *)) {
    for (size_t i = 1; i < count; i++) {
        const char *item = (const char *)items + (i * item_bytes);
        if (compare(item - item_bytes, item) > 0) {
            qsort(items, count, item_bytes, compare);
            return;
        }
    }
}
