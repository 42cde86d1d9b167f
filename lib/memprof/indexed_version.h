/* The versions of the indexed format that can be written, and the flag that chooses one. */
#pragma once

#include "lib/base/params.h"

enum {
    INDEXED_DEFAULT_VERSION = 3, /* clang 19 and 22 both read it */
    INDEXED_CALLEE_VERSION = 4,  /* the first with callee GUIDs and a summary */
};

/* From the default on. It ends with NULL. */
extern const char *const indexed_version_names[];

#define INDEXED_VERSION_PARAM_SPEC                                                                                     \
    {.name = "memprof-version",                                                                                        \
     .value = "N",                                                                                                     \
     .choices = indexed_version_names,                                                                                 \
     .help = "of the format memprof: 3 (the default, for clang 19 and later) or 4 (for clang 22; lets ThinLTO clone "  \
             "through virtual calls)"}

/* Reads --memprof-version. */
bool indexed_version_read(const struct params *params, unsigned *version, struct err *err);
