/* The way to several aggregators. A request goes to a live replica of the shard that owns its service, and to the next
 * one if that fails before anything has come back. */
#pragma once

#include "client/roster.h"

/* Takes over *roster, which it leaves zeroed, and borrows the options. */
bool fleet_connection_open(struct roster *roster, const struct params *options, struct connection **out,
                           struct err *err);
