/* A leak search for a fleet. It reads many blocks, so each member searches its own processes and sends what it finds.
 */
#pragma once

#include "lib/commands/common/leak_search.h"
#include "lib/fleet/fleet.h"

extern const struct peer_call call_leaks;

/* leak_search_run(), wherever the selection is held. `fleet` may be NULL. */
bool leak_search_run_anywhere(struct leak_search *search, struct fleet *fleet, struct store_reader *reader,
                              const struct selection *selection, struct err *err);
