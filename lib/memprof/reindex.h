/* Between memprof.c and sort.c. */
#pragma once

#include "lib/memprof/memprof.h"

/* Makes the hash indexes anew after frames, stacks and records have moved. */
bool memprof_reindex(struct memprof *memprof, struct err *err);
