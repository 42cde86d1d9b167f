/* Opens the way to the daemon that the options name. */
#pragma once

#include "client/transport.h"

#include <limits.h>

/* Chooses by --socket, --server and their environment variables. It connects on first use, and borrows the
 * options. */
bool connection_open(const struct params *options, struct connection **out, struct err *err);
/* The path of the socket that it would choose, or "" for HTTP. */
bool connection_find_socket(const struct params *options, char out[static PATH_MAX], struct err *err);
