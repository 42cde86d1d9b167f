#include "lib/fleet/notes.h"

/* Shards as K/N, or the addresses of peers that are no shards. */
static bool list_missing(const struct fleet *fleet, json_t *out, struct err *err) {
    const struct fleet_members *members = &fleet->members;
    if (!fleet->lacks)
        return true;
    for (struct shard shard = {1, members->missing.count}; shard.number <= shard.count; shard.number++)
        if (members->missing.shards & shard_bit(shard) && !json_push(out, json_string(text_of_shard(shard).s), err))
            return false;
    FOR_EACH_MEMBER (member, members)
        if (members_lack(members, member) && !json_push(out, json_of_text(member->url), err))
            return false;
    return true;
}

static bool describe_missing(const struct fleet *fleet, struct buf *out, struct err *err) {
    json_auto_t *missing = json_array();
    if (!(missing || err_nomem(err)) || !list_missing(fleet, missing, err))
        return false;
    size_t count = json_array_size(missing);
    buf_printf(out, "%s%s", fleet->members.are_sharded ? "shard" : "peer", count == 1 ? "" : "s");
    for (size_t i = 0; i < count; i++)
        buf_printf(out, "%s %s", i ? "," : "", json_string_value(json_array_get(missing, i)));
    buf_printf(out, " %s missing", count == 1 ? "is" : "are");
    members_explain(&fleet->members, out);
    return buf_ok(out, err);
}

bool fleet_note_answer(const struct fleet *fleet, json_t *answer, struct err *err) {
    SCOPED(buf_deinit) struct buf text = {0};
    json_t *peers, *missing;
    if (!json_put(answer, "peers", peers = json_array(), err) ||
        !json_put(answer, "missing_shards", missing = json_array(), err) || !list_missing(fleet, missing, err))
        return false;
    if (fleet->lacks && !(describe_missing(fleet, &text, err) &&
                          json_put(answer, "missing_reason", json_of_text((const char *)text.data), err) &&
                          json_warn(answer, err, "this answer is not whole: %s", text.data)))
        return false;
    FOR_EACH_MEMBER (member, &fleet->members) {
        const char *lag = member->was_asked ? standing_lag(member->state.standing) : NULL;
        if ((member->was_asked && member->url && !json_push(peers, json_of_text(member->url), err)) ||
            (lag && !json_warn(answer, err, "shard %s: %s", text_of_shard(member->state.shard).s, lag)))
            return false;
    }
    return true;
}

bool fleet_note_failure(const struct fleet *fleet, struct err *err) {
    SCOPED(buf_deinit) struct buf text = {0};
    if ((err->cause != ERR_NOT_FOUND && err->cause != ERR_UNSUPPORTED) || !fleet->lacks ||
        !describe_missing(fleet, &text, err))
        return false;
    err->cause = ERR_UNAVAILABLE;
    return err_prefix(err, "%s", text.data);
}

bool fleet_require_all(const struct fleet *fleet, struct err *err) {
    SCOPED(buf_deinit) struct buf text = {0};
    return !fleet->lacks || (describe_missing(fleet, &text, err) && err_set(err, ERR_UNAVAILABLE, "%s", text.data));
}
