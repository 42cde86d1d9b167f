/* Finds the file of a module that has no build id, as when a jemalloc or gperftools dump was sent while its binary was
 * away. A file is taken if it has the module's name, and calls wherever the module's stacks return to. Thread: any. */
#pragma once

#include "lib/profile/frames.h"

enum { SOUGHT_SITES_MAX = 256 };

struct sought_file {
    const char *path;                 /* the module's */
    uint64_t sites[SOUGHT_SITES_MAX]; /* file offsets of return addresses */
    size_t site_count;
    struct build_id found; /* len is 0 until one is */
    enum symbol_quality quality;
    size_t misfits;    /* of the one found */
    bool has_namesake; /* one is held that has the name and does not fit */
};

/* False if the module cannot be sought by name. `locations` are its own, in the table. */
bool sought_file_init(struct sought_file *sought, const struct stack_table *table, const struct module *module,
                      const uint32_t *locations, size_t count);
/* Whether a file's name is that of the module, apart from an ending such as ".debug" or a library's version. */
bool sought_file_is_named(const char *module_path, const char *name);
/* Whether the program at `path`, known as `name`, is the module's file. If it is the best so far, it is noted. */
bool sought_file_try(struct sought_file *sought, const char *path, const char *name, const struct build_id *build_id,
                     enum symbol_quality quality);
