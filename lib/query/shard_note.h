/* What an aggregator adds to its answers, as it may hold only some services, or not yet all their profiles. Other
 * daemons add nothing. */
#pragma once

#include "lib/query/query.h"

#define SHARD_NOTE_PARTIAL "this answer covers only the services of shard "

/* An answer that covers only one of several shards gets "missing_shards", and a warning with the opening above. */
bool shard_note_answer(const struct query *query, json_t *answer, struct err *err);
/* Adds to a failure why this daemon may lack the profiles, and returns false. */
bool shard_note_failure(const struct query *query, struct err *err);
