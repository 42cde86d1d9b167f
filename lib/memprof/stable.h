/* Rounds every site's numbers to their class, so that a profile changes only when a hint or a context does. */
#pragma once

#include "lib/memprof/hint.h"
#include "lib/memprof/memprof.h"

/* Under these thresholds clang classifies each site as before. The profile, which has
 * distinct sites, stays sorted, and its schema becomes SCHEMA_CLANG. */
bool memprof_stabilize(struct memprof *memprof, const struct hint_thresholds *thresholds, struct err *err);
