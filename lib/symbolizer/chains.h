/* The frames of some addresses within one unit, exactly as LLVM finds them. */
#pragma once

#include "lib/symbolizer/debug_info.h"

/* Fills chains[i] for each address that a named function covers. Frames last until the program ends, and their paths
 * are kept in `paths`. */
bool chains_find(struct debug_info *info, Dwarf_Die *unit, const struct addresses *addresses, struct string_set *paths,
                 struct frame_chain *chains, struct err *err);

/* Sets owners[i] to `owner` for each address in the entry's ranges: if `overrule`, always, else where it is ID_NONE.
 * Adds their number to *assigned. */
bool ranges_assign(Dwarf_Die *die, const struct addresses *addresses, uint32_t owner, bool overrule, uint32_t *owners,
                   size_t *assigned, struct err *err);
