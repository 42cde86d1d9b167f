/* The way to a daemon's --listen address. */
#pragma once

#include "client/transport.h"

#include <stdatomic.h>

/* Takes --token-file, else MEMPROFD_TOKEN, and --ca-file, else MEMPROFD_CA_FILE. Calls fail soon once `cancelled`,
 * which may be NULL, is set. */
bool http_connection_open(const char *url, const struct params *options, const atomic_bool *cancelled,
                          struct connection **out, struct err *err);
