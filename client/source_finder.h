/* Finds the source files that a profile names, on the user's side. */
#pragma once

#include "lib/base/file.h"
#include "lib/base/params.h"

/* --source-dir and --debuginfod. */
extern const struct param_spec source_finder_params[];

/* Start from a zeroed one with `options` set. */
struct source_finder {
    const struct params *options;
    char downloads[PATH_MAX]; /* a folder of its own, once it needs one */
    bool servers_failed;
};

struct wanted_source {
    const char *path;           /* as the compiler recorded it */
    const char *md5, *build_id; /* in hex, or "" */
};

/* A zeroed one is empty. */
struct found_source {
    struct file_content content;
    char origin[PATH_MAX]; /* its path, or "debuginfod" */
};

/* Refuses a --source-dir that is no folder. */
bool source_finder_check(const struct source_finder *finder, struct err *err);
void source_finder_deinit(struct source_finder *finder);
/* Looks under each --source-dir, at the recorded path, and on debuginfod's servers, for a file that fits the checksum.
 * ERR_NOT_FOUND says why there is none. The caller ends out->content even after a failure. */
bool source_find(struct source_finder *finder, struct wanted_source wanted, struct found_source *out, struct err *err);
