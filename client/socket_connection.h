/* A connection through the daemon's Unix socket. */
#pragma once

#include "client/transport.h"

bool socket_connection_create(const char *path, struct connection **out, struct err *err);
