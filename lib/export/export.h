/* Writes a symbolized profile in an output format. The same content gives the same bytes, whatever its ids. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/params.h"
#include "lib/base/text.h"
#include "lib/profile/coverage.h"
#include "lib/profile/frames.h"
#include "lib/profile/runs.h"
#include "lib/symbols/symbols.h"

#include <stdio.h>

struct export_input {
    const struct profile *profile;
    const struct frames *frames;
    const struct coverage *coverage;
    const struct params *params; /* holds those of export_params, and perhaps others */
    struct symbols *symbols;
    const atomic_bool *cancelled; /* may be NULL */
    const struct runs *runs;      /* for the compiler's formats; may be NULL */
};

/* A format is the file formats/NAME.c, which defines `exporter_NAME`. */
struct exporter {
    const char *name;
    const char *media_type, *suffix; /* the suffix has its dot */
    enum select_mode mode;
    /* Checks the parameters and says which fields it needs, given those that the data has. */
    bool (*needs)(const struct params *params, field_set available, field_set *fields, struct err *err);
    /* Adds to the object `report` what the reader should know: "stacks", "bytes_total", "bytes_left_out", and
     * "warnings", an array of sentences that is there already. The caller checks the stream for errors. */
    bool (*write)(const struct export_input *input, FILE *out, json_t *report, struct err *err);
};

/* --format, --metric, --memprof-version, --full-schema and whatever else a format reads. */
extern const struct param_spec export_params[];

/* The format that --format names; memprof by default. */
bool exporter_choose(const struct params *params, const struct exporter **out, struct err *err);
/* The format whose suffix the path has. */
bool exporter_of_path(const char *path, const struct exporter **out, struct err *err);
/* Symbolizes the profile and writes it. *report is a new object: what the format adds, and "format", "profiles",
 * "first_time", "last_time" and "modules" (each with "name", "build_id", "symbols" and "problem"). input->frames
 * is ignored. */
bool export_profile(const struct exporter *exporter, const struct export_input *input, FILE *out, json_t **report,
                    struct err *err);
/* The same with the caller's input->frames. */
bool export_symbolized(const struct exporter *exporter, const struct export_input *input, FILE *out, json_t **report,
                       struct err *err);
