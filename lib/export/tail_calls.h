/* Gives stacks back the frames that tail calls left out. Where a call's target is not the function of the next frame,
 * and exactly one chain of tail calls leads from the one to the other, that chain is what ran. */
#pragma once

#include "lib/export/call_tables.h"
#include "lib/profile/profile.h"

/* Copies `from` to the empty *out, with those frames in the stacks that the sampler took.
 * ids[i] becomes the id of its stack i. */
bool tail_calls_restore(struct call_tables *tables, const struct profile *from, const struct frames *frames,
                        struct profile *out, uint32_t *ids, struct err *err);
