/* The way to several aggregators. A request goes to a live replica of the shard that owns its service, and to the next
 * one if that fails before anything has come back. */
#pragma once

#include "client/server_list.h"

/* Takes over *servers, which it leaves zeroed, and borrows the options. */
bool fleet_connection_open(struct server_list *servers, const struct params *options, struct connection **out,
                           struct err *err);
