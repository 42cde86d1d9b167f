/* Without tokens, a connection over loopback has the rights that its user has on the daemon's socket. */
#pragma once

#include "daemon/socket/peer.h"

/* *rights is a sum of enum right, and never 0. It fails for a user who has none, and for a connection whose user cannot
 * be told. For any user but root and the daemon's own, it asks the user database. */
bool local_user_rights(int connection, const char *socket_path, const struct access *access, unsigned *rights,
                       struct err *err);
