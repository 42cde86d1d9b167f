/* Which aggregators hold a service. Collectors, aggregators and clients must agree on this, so it can never change. */
#pragma once

#include "lib/base/text.h"

enum { SHARDS_MAX = 16 };

/* K/N, with K from 1. */
struct shard {
    unsigned number, count;
};

#define SHARD_WHOLE ((struct shard){1, 1})

bool shard_parse(const char *text, struct shard *out, struct err *err);
struct short_text text_of_shard(struct shard shard);

/* The owner among `count` shards. When the count grows, a service stays where it is or moves to a new shard. */
struct shard shard_of(const char *service, unsigned count);

static inline bool shard_owns(struct shard shard, const char *service) {
    return shard_of(service, shard.count).number == shard.number;
}

/* Whether every service of `inner` belongs to `outer` as well. */
static inline bool shard_contains(struct shard outer, struct shard inner) {
    return outer.count == 1 || (outer.number == inner.number && outer.count <= inner.count);
}

/* How well an aggregator keeps up with its stream, from worst to best. Only a client finds one to be away. */
enum standing { STANDING_AWAY, STANDING_CUT_OFF, STANDING_BEHIND, STANDING_CURRENT };

/* "cut_off", "behind" or "current"; any other name reads as STANDING_CUT_OFF. */
const char *standing_name(enum standing standing);
enum standing standing_named(const char *name);
/* What it means for an answer, as a sentence; NULL if nothing. */
const char *standing_lag(enum standing standing);

struct shard_state {
    struct shard shard;
    enum standing standing;
};
