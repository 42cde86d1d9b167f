/* Imports: turns what clang reads back into a profile, which can be summed with others. Thread: any. */
#pragma once

#include "lib/memprof/indexed.h"

/* Adds a sorted MemProf profile to *out. A site that several records list counts once, as does one that a function
 * inlined into itself lists twice; other equal sites add. Marks keep which record holds what, the call sites and the
 * callees, so that memprof_from_profile() gives them back. Refuses a profile whose stacks, spelled out, would take
 * more than `max_bytes`. */
bool memprof_to_profile(const struct memprof *memprof, uint64_t max_bytes, struct profile *out, struct err *err);

/* The tags that have a value other than 0 at some site. Those without a field are what an import drops. */
memprof_schema memprof_tags_in_use(const struct memprof *memprof);
/* A constant sentence for decoded.dropped, or NULL if an import drops nothing. `facts` is NULL for text. */
const char *memprof_import_loss(const struct memprof *memprof, const struct indexed_facts *facts);
