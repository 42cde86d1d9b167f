/* A stream's records, in order and without a hole, from a JetStream consumer that lasts as long as its connection.
 * Where to start is the caller's knowledge, so the broker needs to remember nothing. Thread: one at a time. */
#pragma once

#include "daemon/cluster/nats/record.h"

/* How many records can be unacknowledged. */
enum { CONSUMER_WINDOW = 128 };

/* A zeroed one is inactive. */
struct consumer {
    struct broker *broker;
    natsSubscription *subscription;
    uint64_t deliveries, acknowledged;
    uint64_t passed;   /* no record up to this sequence number is still to come */
    uint64_t backlog;  /* records after those that have come */
    int64_t waited_ms; /* since the broker was last heard */
};

/* Neither is the start of the stream. */
struct consumer_start {
    uint64_t sequence;
    int64_t time_ns;
};

/* A zeroed one is empty. */
struct arrival {
    natsMsg *message;
    uint64_t sequence;
    int64_t time_ns;
    Memprofd__Record *record; /* NULL if the message is none */
    struct err err;           /* why it could not be applied, or cause 0 */
};

bool consumer_init(struct consumer *consumer, struct broker *broker, enum stream stream, struct shard shard,
                   struct consumer_start start, const atomic_bool *cancelled, struct err *err);
void consumer_deinit(struct consumer *consumer);
/* *out stays empty if none is there; with `wait`, if none comes within a moment. Fails if anything was lost, or the
 * broker has gone silent. */
bool consumer_next(struct consumer *consumer, bool wait, struct arrival *out, struct err *err);
/* Covers the earlier ones too. */
bool consumer_acknowledge(struct consumer *consumer, const struct arrival *arrival, struct err *err);
void arrival_deinit(struct arrival *arrival);
