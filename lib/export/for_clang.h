/* Makes a sum of runs into the profile that clang is given: one version of each function, with the frames of tail
 * calls, and with no class decided by a short run. Exports, snapshots and `cold` all start from it.
 * docs/exports.md gives the rules. Thread: any. */
#pragma once

#include "lib/base/params.h"
#include "lib/export/lead_build.h"
#include "lib/symbols/symbols.h"

// clang-format off
#define BUILD_PARAM_SPEC                                                                                               \
    {.name = "build", .value = "ID", .help = "the build to describe to clang (the newest with a long enough run)"}
// clang-format on

struct for_clang_input {
    const struct profile *profile;
    const struct runs *runs;     /* may be NULL */
    const struct params *params; /* --build and the thresholds */
    struct symbols *symbols;
    const atomic_bool *cancelled; /* may be NULL */
    bool wants_calls;             /* all of frames.calls, and not only what is stale */
};

/* A zeroed one can be ended. */
struct for_clang {
    bool copied; /* else `copy` is empty, and the input's profile serves as it is */
    struct profile copy;
    struct frames frames;
    struct lead_builds builds;
};

void for_clang_deinit(struct for_clang *prepared);
/* *out starts zeroed, and the caller ends it even after a failure. */
bool for_clang_init(struct for_clang *out, const struct for_clang_input *input, struct err *err);
/* Puts "bytes_other_versions" into a report, and warns if there are any. */
bool for_clang_report_other_versions(uint64_t bytes, uint64_t bytes_total, json_t *report, struct err *err);
