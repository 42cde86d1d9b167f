#include "lib/fleet/members.h"

#include "lib/base/cancel.h"
#include "lib/base/parallel.h"
#include "lib/base/times.h"

#include <sys/param.h>

#define PROBE_TIMEOUT_MS (3 * SECOND_MS)
/* For so long a peer that has stalled is waited for only if no other has its shard. */
#define STALL_REMEMBERED_MS MINUTE_MS

enum { PROBLEMS_SHOWN = 3 };

void members_init(struct fleet_members *members, struct peers *peers, const char *instance,
                  const struct shard_state *aggregator, const atomic_bool *cancelled) {
    *members = (struct fleet_members){.peers = peers, .cancelled = cancelled, .count = 1 + peers->count};
    members->at[0].is_aggregator = aggregator != NULL;
    members->at[0].state = aggregator ? *aggregator : (struct shard_state){SHARD_WHOLE, STANDING_CURRENT};
    snprintf(members->at[0].instance.s, sizeof members->at[0].instance.s, "%s", instance);
    for (size_t i = 0; i < peers->count; i++)
        members->at[1 + i].url = peers->urls[i];
}

static bool read_state(const json_t *answer, struct fleet_member *member, struct err *err) {
    if (json_u64_at(answer, "peer_protocol") != PEER_PROTOCOL)
        return err_set(err, ERR_UNSUPPORTED, "it runs another version of memprofd");
    if (!shard_parse(json_text_at(answer, "shard"), &member->state.shard, err))
        return false;
    member->state.standing = standing_named(json_text_at(answer, "state"));
    member->is_aggregator = json_is_true(json_object_get(answer, "is_aggregator"));
    snprintf(member->instance.s, sizeof member->instance.s, "%s", json_text_at(answer, "instance"));
    return true;
}

static void note_away(struct fleet_member *member, const struct err *why) {
    member->state.standing = STANDING_AWAY;
    member->problem = *why;
    if (!strstr(why->msg, member->url))
        (void)err_prefix(&member->problem, "%s", member->url);
}

static bool is_unprobed(const struct fleet_member *member) {
    return member->state.standing == STANDING_AWAY && !member->problem.cause;
}

void members_probe(struct fleet_members *members, struct fleet_member *member) {
    if (!is_unprobed(member))
        return;
    struct peers *peers = members->peers;
    struct peer_request request = {.peer = (size_t)(member - members->at) - 1,
                                   .command = "shard",
                                   .timeout_ms = MIN(peers->timeout_ms, PROBE_TIMEOUT_MS),
                                   .cancelled = members->cancelled};
    json_auto_t *answer = NULL;
    struct err err;
    int64_t start_ms = time_monotonic_ms();
    if (!peers->ask(peers, &request, &answer, &err) || !read_state(answer, member, &err))
        note_away(member, &err);
    int64_t end_ms = time_monotonic_ms();
    peers->stalled_ms[request.peer] = !answer && end_ms - start_ms > request.timeout_ms / 2 ? end_ms : 0;
}

struct probing {
    struct fleet_members *members;
    bool stalled_too;
};

static bool probe_task(void *context, size_t worker, size_t peer, struct err *err) {
    const struct probing *probing = context;
    int64_t stalled_ms = probing->members->peers->stalled_ms[peer];
    (void)worker;
    if (probing->stalled_too || !stalled_ms || time_monotonic_ms() - stalled_ms > STALL_REMEMBERED_MS)
        members_probe(probing->members, &probing->members->at[1 + peer]);
    return not_cancelled(probing->members->cancelled, err);
}

static bool probe_all(struct fleet_members *members, bool stalled_too, struct err *err) {
    parallel_allow(members->peers->count);
    bool ok = parallel_run(members->peers->count, probe_task, &(struct probing){members, stalled_too}, err);
    parallel_allow(1);
    return ok;
}

static void pass_over(struct fleet_members *members) {
    members->are_sharded = false;
    FOR_EACH_MEMBER (member, members)
        members->are_sharded |= member->is_aggregator;
    FOR_EACH_MEMBER (member, members) {
        member->is_chosen = false;
        member->share = (struct service_share){0};
        member->is_passed_over = members->are_sharded && !member->is_aggregator;
        for (const struct fleet_member *earlier = members->at; earlier < member; earlier++)
            member->is_passed_over |= member_is_live(earlier) && strcmp(earlier->instance.s, member->instance.s) == 0;
    }
}

/* The one that keeps up best, and then the first. NULL if none is live. */
static struct fleet_member *best_replica(struct fleet_members *members, struct shard shard) {
    struct fleet_member *best = NULL;
    FOR_EACH_MEMBER (member, members)
        if (member_is_live(member) && shard_contains(member->state.shard, shard) &&
            (!best || member->state.standing > best->state.standing))
            best = member;
    return best;
}

/* A shard that is missing weighs more than all that lag. */
static double shortfall_of(struct fleet_members *members, unsigned count) {
    double shortfall = 0;
    for (struct shard shard = {1, count}; shard.number <= count; shard.number++) {
        const struct fleet_member *best = best_replica(members, shard);
        shortfall += best ? STANDING_CURRENT - best->state.standing : SHARDS_MAX * SHARDS_MAX * STANDING_CURRENT;
    }
    return shortfall / count;
}

/* While the number of shards is being raised, aggregators of both numbers are there. */
static void share_out(struct fleet_members *members) {
    unsigned count = 0;
    FOR_EACH_MEMBER (member, members)
        if (member->is_aggregator &&
            (!count || shortfall_of(members, member->state.shard.count) < shortfall_of(members, count)))
            count = member->state.shard.count;
    members->missing = (struct service_share){.count = count};
    for (struct shard shard = {1, count}; shard.number <= count; shard.number++) {
        struct fleet_member *best = best_replica(members, shard);
        if (!best) {
            members->missing.shards |= shard_bit(shard);
            continue;
        }
        best->is_chosen = true;
        best->share = (struct service_share){count, best->share.shards | shard_bit(shard)};
    }
}

/* Gives whether the choice is as good as any can be. */
static bool choose(struct fleet_members *members) {
    pass_over(members);
    if (members->are_sharded) {
        share_out(members);
        return shortfall_of(members, members->missing.count) == 0;
    }
    bool all_probed = true;
    FOR_EACH_MEMBER (member, members) {
        member->is_chosen = member_is_live(member);
        all_probed &= !is_unprobed(member);
    }
    return all_probed;
}

bool members_choose(struct fleet_members *members, struct err *err) {
    if (members->are_chosen)
        return true;
    if (!probe_all(members, false, err))
        return false;
    if (!choose(members)) {
        if (!probe_all(members, true, err))
            return false;
        choose(members);
    }
    return members->are_chosen = true;
}

void members_lose(struct fleet_members *members, struct fleet_member *member, const struct err *why) {
    note_away(member, why);
    members->are_chosen = false;
}

bool members_lack(const struct fleet_members *members, const struct fleet_member *member) {
    return !members->are_sharded && member->problem.cause && !member->is_passed_over;
}

void members_explain(const struct fleet_members *members, struct buf *out) {
    size_t count = 0;
    FOR_EACH_MEMBER (member, members)
        if (member->problem.cause && ++count <= PROBLEMS_SHOWN)
            buf_printf(out, "%s%s", count == 1 ? " (" : "; ", member->problem.msg);
    if (count > PROBLEMS_SHOWN)
        buf_printf(out, "; and %zu more", count - PROBLEMS_SHOWN);
    if (count)
        buf_printf(out, ")");
}
