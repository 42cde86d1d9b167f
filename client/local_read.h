/* Reads profiles from files and sums them, on the threads that parallel_allow() has given, and without a daemon. */
#pragma once

#include "client/file_list.h"
#include "lib/local/dumps.h"

struct local_read_options {
    const char *const *binaries; /* the user's; ends with NULL */
    struct symbols *symbols;     /* gets the files that a dump names by path */
    uint64_t max_dump_bytes;
    uint64_t long_run_ms;
    field_set unwanted; /* the sum may lack these */
    enum select_mode mode;
    bool at_peak; /* as in local_unpack() */
    /* May refuse a dump by the fields that it has. Thread: any. */
    bool (*check)(const void *context, field_set fields, struct err *err);
    const void *context;
};

struct local_read_result {
    struct local_sum sum;
    uint64_t repeats; /* dumps that were given more than once */
};

/* There is at least one file. The result does not depend on the order of the files. An error names its file, and what
 * is skipped is said on stderr. *out starts zeroed, and the caller ends its sum even after a failure. */
bool local_read(const struct file_list *files, const struct local_read_options *options, struct local_read_result *out,
                struct err *err);
