/* Moves the frames of a binary's other versions to where their calls stand in the one that is described. */
#pragma once

#include "lib/export/call_tables.h"

/* leads[module] is the module that is described in its place. A location with a frame that has no certain place there
 * becomes stale in frames->calls. An imported frame tells no version, and is stale if its function has no call there.
 */
bool other_versions_map(struct call_tables *tables, const struct stack_table *stacks, const uint32_t *leads,
                        struct frames *frames, struct err *err);
