/* An export straight from files, without a daemon. */
#pragma once

#include "client/command.h"

/* --binary, --input-files and so on. */
extern const struct param_spec local_merge_params[];

/* Sums the invocation's operands and writes them to its -o, in the format and with the options of `export_options`.
 * The caller owns *report, which is export_profile()'s with "repeats" added. */
bool local_merge(const struct invocation *invocation, const struct params *export_options, json_t **report,
                 struct err *err);
