/* The files whose code the host has loaded. They are found through /proc, as the loader's own list needs a lock that
 * would hold up dlopen() and could be left held in a forked child. */
#pragma once

#include "lib/base/build_id.h"
#include "lib/base/memory_map.h"
#include "lib/runtime/common/region.h"

/* Appends the host's memory map as it is now. */
bool modules_read_map(struct region *out, struct err *err);
/* The build id of what a line of a dump taken at `time_ms` mapped; none unless that is certain. `map` is the current
 * one. */
struct build_id modules_identify(const struct map_line *line, int64_t time_ms, struct bytes map);
