/* The SQLite store of one state folder. Thread: any, at the same time; calls block. Writes take turns on one
 * connection, and reads (select.h, listing.h) use their own. */
#pragma once

#include "lib/store/selection.h"

#include <stdatomic.h>

#define STORE_FILE_NAME "store.db"

struct store;

/* What can change while the store is open. 0 means no limit. */
struct store_limits {
    int64_t retention_ms;
    int64_t keep_detail_ms;
    uint64_t max_bytes;   /* max-store-size */
    uint64_t max_series;  /* max-series: distinct pairs of service and labels */
    uint64_t cache_bytes; /* for the in-memory stack indexes */
};

struct store_options {
    const char *dir; /* exists; the caller makes sure that no other process writes there */
    const char *vfs; /* SQLite's name for one, or NULL */
    struct store_limits limits;
    /* The clock that exposes steps in now_ms, so that they delete nothing. NULL: time_monotonic_ms. */
    int64_t (*steady_ms)(void);
};

/* Creates or migrates the database. A damaged or newer one is refused and left untouched. */
bool store_open(const struct store_options *options, struct store **out, struct err *err);
/* Accepts NULL. Readers and pending dumps must have ended. */
void store_close(struct store *store);
void store_set_limits(struct store *store, const struct store_limits *limits);

/* Does one bounded step of roll-ups, retention or giving space back. *next_ms is when more is due: now_ms if there
 * is more already, TIME_NONE if only a new profile can make work. */
bool store_maintain(struct store *store, int64_t now_ms, int64_t *next_ms, struct err *err);
/* Frees the memory that only speeds up ingest and reads. For a daemon that has gone idle. */
void store_release_memory(struct store *store);
/* Removes the selected profiles. */
bool store_delete(struct store *store, const struct selection *selection, uint64_t *deleted, struct err *err);
/* Writes a consistent copy of the database into the folder `dir` while ingest goes on. It replaces no file. */
bool store_backup(struct store *store, const char *dir, struct err *err);

/* Checks every page, block and reference, and calls `report` for each problem. Problems are no failure. */
typedef void store_problem_fn(void *context, const char *problem);
bool store_verify(struct store *store, const atomic_bool *cancelled, store_problem_fn *report, void *context,
                  struct err *err);
