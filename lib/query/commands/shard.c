/* What a client with several addresses asks each of them first. It reads nothing from disk, and any right will do. */
#include "lib/query/query.h"

static bool run(const struct query *query, json_t *answer, struct err *err) {
    const json_t *consume = json_object_get(query->daemon_status, "consume");
    return json_put(answer, "shard", json_string(consume ? json_text_at(consume, "shard") : "1/1"), err) &&
           json_put(answer, "state", json_string(consume ? json_text_at(consume, "state") : "current"), err);
}

const struct query_command query_shard = {.name = "shard", .right = RIGHT_SEND | RIGHT_READ | RIGHT_ADMIN, .run = run};
