/* What a client with several addresses, or a daemon with peers, asks each of them first. It reads nothing from disk,
 * and any right will do. */
#include "lib/commands/common/query.h"

static bool run(const struct query *query, json_t *answer, struct err *err) {
    struct shard_state state =
        query->aggregator ? *query->aggregator : (struct shard_state){SHARD_WHOLE, STANDING_CURRENT};
    return json_put(answer, "shard", json_string(text_of_shard(state.shard).s), err) &&
           json_put(answer, "state", json_string(standing_name(state.standing)), err) &&
           json_put(answer, "is_aggregator", json_boolean(query->aggregator), err) &&
           json_put(answer, "instance", json_of_text(query->instance), err) &&
           json_put(answer, "peer_protocol", json_integer(PEER_PROTOCOL), err);
}

const struct query_command query_shard = {.name = "shard", .right = RIGHT_SEND | RIGHT_READ | RIGHT_ADMIN, .run = run};
