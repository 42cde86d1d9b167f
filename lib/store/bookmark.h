/* How far an aggregator has applied a stream. It is kept in the store, so that a backup or an emptied store continues
 * at the right place. Thread: any; calls block. */
#pragma once

#include "lib/store/store.h"

struct bookmark {
    unsigned shard, shards; /* whose services it holds for: K of N */
    uint64_t applied;       /* the sequence number of the last message that was applied, or 0 */
    int64_t applied_ns;     /* the broker's time for that message */
    uint64_t passed;        /* no message up to here is still to be applied */
    uint64_t set_aside;
    int64_t missing_before_ms; /* messages from before this time went unread, or TIME_NONE */
};

/* A stream without a bookmark gives one at its start. */
bool store_read_bookmark(struct store *store, const char *stream, struct bookmark *out, struct err *err);
/* Call it after the messages have been applied. A power cut may take it back. */
bool store_write_bookmark(struct store *store, const char *stream, const struct bookmark *bookmark, struct err *err);
