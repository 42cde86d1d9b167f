/* Makes records part of this daemon's store and symbols, durably and in their order. Thread: a runner's. */
#pragma once

#include "daemon/cluster/nats/consumer.h"
#include "daemon/cluster/runner.h"

struct applying {
    struct runner *runner;
    const struct settings *settings;
    struct broker *broker;
    struct arrival *arrivals;
    size_t count;
};

/* Whether the record may be fine, and must be tried again before any later one. */
static inline bool arrival_blocks(const struct arrival *arrival) {
    return err_is_retryable(arrival->err.cause) || arrival->err.cause == ERR_DAMAGED;
}

/* These fill each arrival's `err`, up to the first that blocks. They pass over those that have one already. */
void apply_profiles(const struct applying *applying);
void apply_symbols(const struct applying *applying);
