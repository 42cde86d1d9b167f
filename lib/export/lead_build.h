/* Chooses, among the versions of each binary in a profile, the one that an export for clang describes. */
#pragma once

#include "lib/base/json.h"
#include "lib/profile/frames.h"
#include "lib/profile/runs.h"

struct lead_choice {
    uint32_t *leads;         /* by module: the one that is described in its place, which may be itself */
    uint32_t program;        /* the lead build's module, or ID_NONE */
    uint32_t newest_program; /* of its versions, whatever the evidence, unless one was asked for */
};

/* The two programs of a choice; empty if none has DWARF. */
struct lead_builds {
    struct build_id lead, newest;
};

/* `asked` is the start of a build id in hex, or NULL. The caller frees out->leads even after a failure. */
bool lead_build_choose(const struct profile *profile, const struct frames *frames, const struct runs *runs,
                       const char *asked, struct lead_choice *out, struct err *err);
/* Puts "lead_build" into a report, and warns if a newer build had too little evidence to lead. */
bool lead_build_report(const struct lead_builds *builds, json_t *report, struct err *err);
