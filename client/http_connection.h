/* The way to a daemon's --listen address. */
#pragma once

#include "client/connection.h"

/* Takes --token-file, else MEMPROFD_TOKEN, and --ca-file, else MEMPROFD_CA_FILE. */
bool http_connection_open(const char *url, const struct params *options, struct connection **out, struct err *err);
