/* How the reports of one process depend on each other, by the rules in docs/arithmetic.md: how long each one's gauges
 * stand, and which earlier one its counters are measured from. A report keeps what it has learnt from a neighbour that
 * has expired or been deleted, so removing one report changes no other. Each function loads what it needs. */
#pragma once

#include "lib/store/ingest/history.h"

/* Adds a report whose block has been stored. */
bool links_insert(struct process_history *history, const struct chunk_kind *kind, const struct report *report,
                  struct err *err);
/* Notes that the process ended at that time, unless it has a later report. */
bool links_mark_end(struct process_history *history, enum process_end end, int64_t time_ms, struct err *err);
/* Removes a report that is hidden, and is about to be stored again. */
bool links_forget(struct process_history *history, struct history_entry *entry, struct err *err);

/* Loads the reports of that time, so that they can be retired or downsampled. */
static inline bool links_load(struct process_history *history, struct period period, struct err *err) {
    return process_history_load(history, period, CHUNK_CUMULATIVE, err);
}

/* Takes an expired or deleted report out of all answers. */
bool links_retire(struct process_history *history, struct history_entry *entry, struct err *err);
/* Of the reports before that time that are retired or downsampled, drops all that no other report needs. The process's
 * last one waits for a further report if process.drop_ms is set. */
bool links_prune(struct process_history *history, int64_t until_ms, struct err *err);

/* How long a baseline waits. */
#define BASELINE_WAITS_MS (7 * DAY_MS)
