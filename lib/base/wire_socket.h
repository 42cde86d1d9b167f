/* What both ends of the daemon's socket agree on before any message: its place and its framing. It allocates nothing.
 */
#pragma once

#include "lib/base/file.h"

enum { WIRE_VERSION = 1, WIRE_LENGTH_BYTES = 4, WIRE_MAX_MESSAGE_BYTES = 1 << 20 };

/* Where the system's daemon listens. */
#define WIRE_SYSTEM_SOCKET "/run/memprofd/memprofd.sock"
/* Where this user's daemon listens by default: memprofd/memprofd.sock under XDG_RUNTIME_DIR, else under
 * XDG_STATE_HOME or ~/.local/state. Clients try it first, and the system's if it does not exist. */
bool wire_user_socket(char out[static PATH_MAX], struct err *err);
/* memprofd's folder under the XDG variable `variable`, else under `fallback` in the home folder. */
bool wire_user_folder(const char *variable, const char *fallback, char out[static PATH_MAX], struct err *err);
