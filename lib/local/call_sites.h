/* Checks a text dump's return addresses against a file: in the file that really ran, each follows a call instruction.
 * This catches a rebuilt file that times and inodes miss, as when the dump was copied after the build. */
#pragma once

#include "lib/base/memory_map.h"

/* `records` is the dump before its map. Whether any stack has an address in the mapping. */
bool call_sites_use(struct bytes records, const struct map_line *mapping);
/* False if the dump's first addresses in the mapping contradict the file. It reads x86-64 and AArch64 code. */
bool call_sites_fit(struct bytes records, const struct map_line *mapping, const char *path);
