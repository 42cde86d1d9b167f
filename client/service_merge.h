/* The answers of several shards to `services` as one. */
#pragma once

#include "lib/base/json.h"
#include "lib/cluster/shard.h"

/* `answers` has one for each of `count` shards in their order, or NULL for a shard that gave none. At least one did.
 * They may be changed. The caller owns *out. */
bool service_merge(json_t *const *answers, unsigned count, json_t **out, struct err *err);
