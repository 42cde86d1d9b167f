/* The part of a MemProf profile that some functions need. Thread: any. */
#pragma once

#include "lib/memprof/memprof.h"

/* Copies the records of these functions, which are distinct, from a sorted profile; a function may have none. The
 * result is sorted, so it depends on those records alone, and the time follows its size, not the whole's. *out starts
 * zeroed, and the caller ends it even after a failure. */
bool memprof_subset(const struct memprof *whole, const uint64_t *guids, size_t count, struct memprof *out,
                    struct err *err);
