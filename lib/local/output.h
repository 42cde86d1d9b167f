/* Where -o leads: standard output for "-", a device or pipe as it is, and otherwise a file that is replaced only once
 * it is complete. A zeroed one is inactive. */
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

/* Fails with ERR_USAGE if -o is absent. */
bool output_init(struct output *output, const struct params *options, struct err *err);
/* The same with the path, which is borrowed. */
bool output_open(struct output *output, const char *path, struct err *err);
bool output_commit(struct output *output, struct err *err);
void output_deinit(struct output *output);
