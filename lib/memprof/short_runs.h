/* Keeps a run that ended before anything could become cold from taking hints away. Thread: any. */
#pragma once

#include "lib/memprof/contexts.h"

/* FIELDS_CLANG of one stack, over the runs that were long enough. */
struct long_part {
    uint64_t objects, bytes, lifetime_ms, lifetime_density;
};

void long_part_add(struct long_part *sum, const struct long_part *part);

/* Where the long runs call a context cold, the objects of short runs count as if they had lived as long, with the
 * accesses that they did have. It changes the profile's values. `long_parts` is by stack. */
bool short_runs_stretch(struct profile *profile, const struct frames *frames, const struct long_part *long_parts,
                        const struct hint_thresholds *thresholds, struct err *err);
