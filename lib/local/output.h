/* Where -o leads: standard output, a device or pipe as it is, and otherwise a file that is replaced only once
 * it is complete, and keeps its mode. A zeroed one is inactive. */
#pragma once

#include "lib/base/file.h"
#include "lib/base/params.h"

struct output {
    FILE *stream;
    const char *path;
    struct file_draft draft;
};

/* -o, --output. */
extern const struct param_spec output_params[];

/* Whether the path is "-" or another name for standard output, such as /dev/stdout. */
bool output_is_standard(const char *path);
/* Fails with ERR_USAGE if -o is absent. */
bool output_init(struct output *output, const struct params *options, struct err *err);
/* The same with the path, which is borrowed. */
bool output_open(struct output *output, const char *path, struct err *err);
bool output_commit(struct output *output, struct err *err);
void output_deinit(struct output *output);
