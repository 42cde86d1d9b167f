/* A connection through the daemon's Unix socket. */
#pragma once

#include "client/connection.h"

bool socket_connection_create(const char *path, struct connection **out, struct err *err);
