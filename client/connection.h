/* Opens the way to the daemon that the options name. */
#pragma once

#include "client/transport.h"

/* Chooses by --socket, --server and their environment variables. It connects on first use, and borrows the
 * options. */
bool connection_open(const struct params *options, struct connection **out, struct err *err);
