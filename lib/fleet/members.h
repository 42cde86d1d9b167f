/* Which daemons are there, and which of them answers for what. Thread: one at a time. */
#pragma once

#include "lib/base/buf.h"
#include "lib/cluster/shard.h"
#include "lib/fleet/peers.h"

/* Some of the shards of one count. A zeroed one is all services. */
struct service_share {
    unsigned count;
    uint32_t shards; /* bit K - 1 for shard K */
};

static inline uint32_t shard_bit(struct shard shard) {
    return UINT32_C(1) << (shard.number - 1);
}

static inline bool share_has(struct service_share share, const char *service) {
    return !share.count || share.shards & shard_bit(shard_of(service, share.count));
}

struct fleet_member {
    const char *url; /* NULL for this daemon */
    struct short_text instance;
    bool is_aggregator;
    struct shard_state state;
    struct err problem; /* why it is STANDING_AWAY; cause 0 until it has been probed */
    /* Its daemon is there under another address too, or it is no aggregator while others are. */
    bool is_passed_over;
    bool is_chosen; /* it answers for `share` */
    struct service_share share;
    bool was_asked;
};

struct fleet_members {
    struct peers *peers;
    const atomic_bool *cancelled;
    struct fleet_member at[1 + PEERS_MAX]; /* this daemon, and then the peers in their order */
    size_t count;
    bool are_chosen;
    bool are_sharded;             /* some are aggregators; otherwise each holds profiles of its own, of any service */
    struct service_share missing; /* of a sharded fleet */
};

#define FOR_EACH_MEMBER(member, members)                                                                               \
    for (typeof (&(members)->at[0])(member) = (members)->at; (member) < (members)->at + (members)->count; (member)++)

/* `aggregator` is NULL unless this daemon is one. */
void members_init(struct fleet_members *members, struct peers *peers, const char *instance,
                  const struct shard_state *aggregator, const atomic_bool *cancelled);
/* Probes the peers and chooses among them, unless that has been done. */
bool members_choose(struct fleet_members *members, struct err *err);
/* Probes one that the choice could do without. */
void members_probe(struct fleet_members *members, struct fleet_member *member);
/* Takes it out. The next choice is made without it. */
void members_lose(struct fleet_members *members, struct fleet_member *member, const struct err *why);

static inline bool member_is_live(const struct fleet_member *member) {
    return member->state.standing != STANDING_AWAY && !member->is_passed_over;
}

/* Whether an answer may lack what it holds. */
bool members_lack(const struct fleet_members *members, const struct fleet_member *member);
/* Appends " (PROBLEM; PROBLEM)" for those that are away, if there are any. */
void members_explain(const struct fleet_members *members, struct buf *out);
