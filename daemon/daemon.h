/* What the pieces of a running daemon share. Thread: the loop's, except those from `store` to `fleet_memory`,
 * which are for workers because their calls block. */
#pragma once

#include "daemon/connections.h"
#include "daemon/settings.h"
#include "daemon/workers.h"
#include "lib/base/buf.h"
#include "lib/base/json.h"
#include "lib/base/memory_pool.h"
#include "lib/cluster/shard.h"

#include <stdatomic.h>
#include <uv.h>

struct counters {
    uint64_t dumps_stored, dumps_repeated, dumps_refused, dump_bytes, commits;
    uint64_t profiles_passed_over, symbol_files, queries, queries_failed;
};

struct daemon {
    uv_loop_t loop;
    struct settings *settings; /* a reload replaces it: read it afresh, or retain it */
    struct store *store;
    struct symbols *symbols;
    struct spool *spool;                 /* NULL unless the daemon forwards */
    struct peers *peers;                 /* NULL unless it has any */
    struct delete_stream *delete_stream; /* NULL unless it is an aggregator */
    struct short_text instance;          /* random, so that it knows itself among its peers */
    /* Queries that wait for peers have memory and threads of their own, so that they never hold up a peer's calls. */
    struct memory_pool query_memory, fleet_memory;
    struct workers *workers;
    struct budget *budget;
    struct pipeline *pipeline;
    struct connection_table connections;
    struct counters counters;
    uint64_t connect_bytes; /* of the Connect requests that are in memory */
    int lock_fd;
    int64_t started_ms;
    bool stopping;
    atomic_bool symbols_pinned; /* unused symbols must stay: they have yet to be forwarded, or would not come again */
    uv_timer_t stop_deadline;
    struct err store_trouble; /* why the last write failed; cause 0 once one has succeeded */
    int64_t store_trouble_ms; /* when, by the steady clock */
    VEC(struct running_part) parts;
};

/* A transport or a background task. The build lists them: a folder's .cmake file appends NAME to `daemon_parts`, and
 * its code defines `part_NAME`. Any function but `start` may be NULL. */
struct daemon_part {
    /* Checks its settings and the files that they name, and changes nothing. Also for --check-config. */
    bool (*check)(const struct settings *settings, struct err *err);
    /* Sets *self, which the other functions get. If it stays NULL the part is off, and none of them is called. Once
     * it is set they are called even if `start` fails. */
    bool (*start)(struct daemon *daemon, void **self, struct err *err);
    /* daemon->settings is new, and has passed `check`. */
    void (*reload)(void *self);
    /* Profiles or symbols have come or gone. */
    void (*changed)(void *self);
    /* Adds members to the answer of `status`. */
    bool (*status)(void *self, json_t *status, struct err *err);
    /* The aggregator alone has it. Cheap enough for every query. */
    struct shard_state (*shard_state)(void *self);
    /* Adds lines with monitor_metric(). */
    void (*metrics)(void *self, struct buf *out);
    /* Takes no new work and finishes what is in flight. The daemon exits once no job and no referenced handle is
     * active. If that takes longer than stop-timeout, it is called again with `now`, and must drop everything. */
    void (*stop)(void *self, bool now);
    /* Frees memory. The loop has ended, and every handle that was still open has been closed. */
    void (*destroy)(void *self);
};

struct running_part {
    const struct daemon_part *part;
    void *self;
};

/* Loops over the running parts that have the function `member`. */
#define FOR_EACH_PART(daemon, each, member)                                                                            \
    for (size_t each##_at = 0; each##_at < (daemon)->parts.len; each##_at++)                                           \
        for (const struct running_part *(each) = &(daemon)->parts.at[each##_at]; (each) && (each)->part->member;       \
             (each) = NULL)

/* Runs every part's `check`. */
bool daemon_check(const struct settings *settings, struct err *err);
/* Locks the state folder, opens the store and starts the parts. Retains `settings`. */
bool daemon_create(struct settings *settings, struct daemon **out, struct err *err);
/* Stops it if need be, and runs the loop until all work has ended. Accepts NULL. */
void daemon_destroy(struct daemon *daemon);
/* Switches to settings that have passed daemon_check(), and retains them. */
void daemon_reload(struct daemon *daemon, struct settings *settings);
void daemon_stop(struct daemon *daemon, bool now);
/* Tells the parts that profiles or symbols have come or gone. */
void daemon_changed(struct daemon *daemon);
/* Records for the health check how a write to the store went; `err` is NULL if it succeeded. */
void daemon_note_write(struct daemon *daemon, const struct err *err);
