/* Some of a process's reports, read from their chunks to be changed and written back, all within one write transaction.
 * Writing puts new and moved reports into chunks, and deletes the partials that the changes have made stale. */
#pragma once

#include "lib/store/aggregates/partials.h"

struct process_state {
    int64_t id;
    int64_t by_time;     /* its sequence numbers repeat or have been missing, so they order nothing */
    int64_t anonymous;   /* it is named after its one dump, so nothing can follow that */
    int64_t ending;      /* the enum process_end that was last announced */
    int64_t marked_ms;   /* the time of its last end marker */
    int64_t disorder_ms; /* up to this time, its sequence numbers and its times give different orders */
    int64_t removed_sequence, removed_ms; /* the greatest among its reports that are gone */
    int64_t drop_ms;                      /* when its last baseline stops waiting for a further report */
};

struct history_entry {
    struct report report;
    struct chunk_kind kind;
    struct slot *slot; /* NULL while it is in none */
    bool added, removed;
    int64_t before, counter_before; /* for links.c: the ids of the reports that it was linked to */
};

typedef VEC(struct history_entry *) entry_list;

/* Start it with the first three members set. The caller writes the service back. */
struct process_history {
    struct store *store;
    struct service *service;
    int64_t now_ms;
    struct process_state process, stored; /* times and numbers that are not set are DB_NONE */
    entry_list entries;                   /* in no order. They stay in place */
    struct period complete;               /* all reports of this time have been read */

    VEC(struct slot *) slots;
    int64_t listed_ms; /* the chunks that end after this have a slot */
    VEC(void *) owned;
};

void process_history_deinit(struct process_history *history);
/* Reads the process's row. A new one has no chunks to look for. */
bool process_history_open(struct process_history *history, int64_t process, bool is_new, struct err *err);
/* Reads the reports of that time, and on each side the nearest that has each of these flags of a chunk. */
bool process_history_load(struct process_history *history, struct period period, unsigned neighbours, struct err *err);
bool process_history_add(struct process_history *history, const struct chunk_kind *kind, const struct report *report,
                         struct history_entry **out, struct err *err);
/* Says that the entry has changed, which makes that kind of sum and the totals stale in the period. */
void process_history_touch(struct history_entry *entry, enum sum_kind kind, struct period stale);
/* These two make all sums of the entry stale, except that downsampling leaves the totals as they are. */
void process_history_move(struct process_history *history, struct history_entry *entry, struct chunk_kind kind);
bool process_history_remove(struct process_history *history, struct history_entry *entry, struct err *err);
/* Also removes the series and the process if they have no report left. */
bool process_history_write(struct process_history *history, struct err *err);

/* Whether it counts in answers, from its own block. */
static inline bool entry_is_live(const struct history_entry *entry) {
    return entry->kind.series && !(entry->kind.flags & CHUNK_DOWNSAMPLED);
}
