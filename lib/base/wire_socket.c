#include "lib/base/wire_socket.h"

#include <stdlib.h>

bool wire_user_folder(const char *variable, const char *fallback, char out[static PATH_MAX], struct err *err) {
    const char *base = getenv(variable);
    const char *home = getenv("HOME");
    if (base && base[0] == '/')
        return path_format(out, err, "%s/memprofd", base);
    if (!home || !home[0])
        return err_set(err, ERR_USAGE, "neither %s nor HOME is set", variable);
    return path_format(out, err, "%s/%s/memprofd", home, fallback);
}

bool wire_user_socket(char out[static PATH_MAX], struct err *err) {
    char folder[PATH_MAX];
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    const char *variable = runtime && runtime[0] == '/' ? "XDG_RUNTIME_DIR" : "XDG_STATE_HOME";
    return wire_user_folder(variable, ".local/state", folder, err) && path_format(out, err, "%s/memprofd.sock", folder);
}
