/* --split-by and --functions: parts of an indexed profile, cut from the whole on this side. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/params.h"
#include "lib/symbols/units.h"

#include <stdio.h>

extern const char *const subset_ways[];

/* The rows of subset_params, for a list that holds others too. */
// clang-format off
#define SUBSET_PARAM_SPECS                                                                                             \
    {.name = "split-by", .value = "compile-unit", .choices = subset_ways,                                             \
     .help = "write a profile for each unit, and index.json, into -o DIR"},                                        \
    {.name = "functions", .value = "FILE", .help = "keep only the records of these linkage names, one a line"}
// clang-format on

extern const struct param_spec subset_params[];

/* Where the whole comes from: a daemon, or files. */
struct subset_source {
    /* Writes the indexed profile, and gives export_profile()'s report. */
    bool (*write_whole)(void *context, FILE *out, json_t **report, struct err *err);
    bool (*list_units)(void *context, const struct build_id *build_id, compile_unit_fn *visit, void *visit_context,
                       struct err *err);
    void *context;
};

/* Writes to -o what the options ask for: the subsets, or else the whole in any format. The caller owns *report. */
bool subsets_write(const struct params *options, const struct subset_source *source, json_t **report, struct err *err);
