/* The binaries that sampled programs have passed. They are kept open, as a build or an upgrade may delete them. */
#pragma once

#include "lib/scrape/scraped.h"

struct kept_binary {
    struct build_id build_id;
    int fd;
    char *path;
    enum { UPLOAD_UNASKED, UPLOAD_WANTED, UPLOAD_DONE } upload;
};

/* A zeroed one is empty. */
struct binaries {
    VEC(struct kept_binary) items;
};

void binaries_deinit(struct binaries *binaries);
/* Takes the file's descriptor if it is the first of its build id: the binary, whose path leads to the others. */
bool binaries_keep(struct binaries *binaries, struct scraped *file, struct err *err);
/* NULL if there is none. */
struct kept_binary *binaries_find(const struct binaries *binaries, const struct build_id *build_id);
/* Makes its path lead to it, if need be by a copy under `scratch`. */
bool binary_ensure_path(struct kept_binary *binary, const char *scratch, struct err *err);
