#include "lib/memprof/indexed_version.h"

const char *const indexed_version_names[] = {"3", "4", NULL};

bool indexed_version_read(const struct params *params, unsigned *version, struct err *err) {
    size_t chosen = 0;
    if (!params_choice(params, "memprof-version", indexed_version_names, &chosen, err))
        return false;
    *version = INDEXED_DEFAULT_VERSION + (unsigned)chosen;
    return true;
}
