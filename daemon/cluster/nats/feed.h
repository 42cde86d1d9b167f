/* A thread that applies one stream to this daemon from its bookmark on, and starts over from there after any failure.
 * Thread: the loop's. */
#pragma once

#include "daemon/cluster/nats/consumer.h"
#include "daemon/cluster/runner.h"
#include "lib/cluster/shard.h"
#include "lib/store/bookmark.h"

static inline struct shard bookmark_shard(const struct bookmark *bookmark) {
    return (struct shard){bookmark->shard, bookmark->shards};
}

struct feed_figures {
    struct bookmark bookmark;
    struct stream_facts stream; /* zeroes until it has been reached */
    uint64_t backlog;
    bool connected;
    bool behind;        /* it has yet to reach the stream's end, or lags by more than a minute */
    struct err problem; /* cause 0 if there is none */
};

/* A zeroed one is inactive. */
struct feed {
    struct runner runner;
    enum stream stream;
    struct short_text name;
    struct settings *first_settings; /* for those that only a restart changes */

    /* The runner's. */
    struct settings *settings;
    struct feed_figures own;
    struct arrival batch[CONSUMER_WINDOW];
    size_t batch_len;
    uint64_t streak;    /* records since it last waited in vain */
    bool backlogged;    /* the broker may be holding records back */
    uint64_t accounted; /* up to this sequence number, no loss has gone unnoticed */
    int64_t checked_ms; /* when that was last brought up to the bookmark, by the steady clock */

    pthread_mutex_t lock;
    struct feed_figures shown;
};

bool feed_start(struct feed *feed, struct daemon *daemon, enum stream stream, struct shard shard, struct err *err);
/* After the loop has ended. */
void feed_deinit(struct feed *feed);
struct feed_figures feed_figures(struct feed *feed);
