/* What an aggregator adds to its answers, as it may hold only some services, or not yet all their profiles. Other
 * daemons add nothing. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/params.h"
#include "lib/cluster/shard.h"

/* `aggregator` is NULL for other daemons. An answer about all services gets "shard_warnings": those of its warnings
 * that still hold when other shards' answers are added to it. If there are other shards, it gets "missing_shards" too.
 */
bool shard_note_answer(const struct shard_state *aggregator, const struct params *params, json_t *answer,
                       struct err *err);
/* Adds to a failure why this daemon may lack the profiles, and returns false. */
bool shard_note_failure(const struct shard_state *aggregator, const struct params *params, struct err *err);
