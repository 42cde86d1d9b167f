/* The SQLite store of one state folder. Thread: any, at the same time; calls block. Writes take turns on one
 * connection, and reads (lib/select) use their own. */
#pragma once

#include "lib/store/db/limits.h"
#include "lib/store/db/reader.h"
#include "lib/store/index/selection.h"

#define STORE_FILE_NAME "store.db"
#define STORE_RESERVE_BYTES (UINT64_C(16) << 20)

struct store_options {
    const char *dir; /* exists; the caller makes sure that no other process writes there */
    const char *vfs; /* SQLite's name for one, or NULL */
    struct store_limits limits;
    uint64_t reserve_bytes; /* of the disk, held back so that data can be removed when it is full */
    /* The clock that exposes steps in now_ms, so that they delete nothing. NULL: time_monotonic_ms. */
    int64_t (*steady_ms)(void);
};

/* Creates or migrates the database. A damaged or newer one is refused and left untouched. */
bool store_open(const struct store_options *options, struct store **out, struct err *err);
/* Accepts NULL. Readers and pending dumps must have ended. */
void store_close(struct store *store);
void store_set_limits(struct store *store, const struct store_limits *limits);

/* Does one bounded step of compaction, retention or giving space back. *next_ms is when more is due: now_ms if there
 * is more already, TIME_NONE if only a new profile can make work. */
bool store_maintain(struct store *store, int64_t now_ms, int64_t *next_ms, struct err *err);
/* Frees the memory that only speeds up ingest and reads. For a daemon that has gone idle. */
void store_release_memory(struct store *store);
/* Removes the selected profiles from all answers, at once and durably; upkeep frees their room. Stores that get the
 * same dumps and deletes in the same order end up alike, also if some of that is repeated from an earlier point. To
 * send a delete to another store, use selection_encode() on a selection that names no profile id. */
bool store_delete(struct store *store, const struct selection *selection, uint64_t *deleted, struct err *err);
/* Writes a consistent copy of the database into the folder `dir` while ingest goes on. It replaces no file. */
bool store_backup(struct store *store, const char *dir, struct err *err);

/* Checks every page, block and reference, and calls `report` for each problem. Problems are no failure. */
typedef void store_problem_fn(void *context, const char *problem);
bool store_verify(struct store *store, const atomic_bool *cancelled, store_problem_fn *report, void *context,
                  struct err *err);
