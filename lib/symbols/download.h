/* One file from debuginfod's servers, through a child process. Thread: any; the call blocks. */
#pragma once

#include "lib/base/buf.h"

#include <stdatomic.h>

struct download {
    const char *urls;             /* space-separated */
    const char *folder;           /* that the file goes into */
    const char *kind;             /* "debuginfo", "executable" or "source" */
    const char *build_id;         /* in hex */
    const char *source_path;      /* for "source"; else NULL */
    int64_t timeout_ms;           /* 0 for the symbolizer's default */
    const atomic_bool *cancelled; /* may be NULL */
};

/* Gives the file's path and then its name, each with a NUL. ERR_NOT_FOUND if no server has it. *out starts empty, and
 * the caller ends it even after a failure. */
bool symbols_download(const struct download *download, struct buf *out, struct err *err);
