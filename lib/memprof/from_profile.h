/* Makes what clang reads out of a symbolized profile; docs/exports.md gives the rules. Thread: any. */
#pragma once

#include "lib/memprof/memprof.h"
#include "lib/profile/frames.h"

struct memprof_tally {
    uint64_t contexts;
    uint64_t bytes_total;
    uint64_t bytes_left_out;       /* of stacks in which no frame has DWARF */
    uint64_t bytes_other_versions; /* of stacks that frames->calls calls stale */
    uint64_t scaled_contexts;      /* whose count was above 32 bits */
};

/* Leaves out frames without DWARF, masks line offsets, and sums the contexts that clang cannot tell apart. The result
 * is sorted, has `schema`, and gives a context the same info id in every record. Tags that the profile has no field
 * for are 0. The calls that frames->calls knows get their callees. `frames` may be NULL if all of the profile
 * is imported. *out borrows its names from both. It starts zeroed, and the caller ends it even after a failure. */
bool memprof_from_profile(const struct profile *profile, const struct frames *frames, memprof_schema schema,
                          struct memprof *out, struct memprof_tally *tally, struct err *err);
