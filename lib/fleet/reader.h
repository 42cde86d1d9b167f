/* Makes a reader answer for the whole fleet, by way of lib/select/elsewhere.h. */
#pragma once

#include "lib/fleet/fleet.h"

/* The fleet must outlast the reader. */
void fleet_extend_reader(struct fleet *fleet, struct store_reader *reader);
/* The calls that this folder makes, by their names; NULL if there is none. */
const struct peer_call *fleet_call_named(const char *name);
