/* What an answer for the fleet says about how whole it is. */
#pragma once

#include "lib/fleet/fleet.h"

/* Puts "peers", those that were asked, "missing_shards" and, if there are any, "missing_reason". Warns of what is
 * missing, and of who lags. */
bool fleet_note_answer(const struct fleet *fleet, json_t *answer, struct err *err);
/* Always false. Something that was not found may be in what is missing, and *err then says so, as ERR_UNAVAILABLE. */
bool fleet_note_failure(const struct fleet *fleet, struct err *err);
/* Fails with ERR_UNAVAILABLE if anything is missing. */
bool fleet_require_all(const struct fleet *fleet, struct err *err);
