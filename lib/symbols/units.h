/* The compile units in a binary's DWARF. Thread: any, at the same time; the call blocks. */
#pragma once

#include "lib/symbols/symbols.h"

/* It lasts for the visit only. One source file can be several units, in one binary or in several. */
struct compile_unit {
    const char *name;   /* of the source file, as the compiler was given it */
    const char *folder; /* where the compiler ran, or "" */
    /* Of the functions that it defines or inlines, also those whose copy the linker discarded. Ascending, distinct. */
    const uint64_t *guids;
    size_t guid_count;
};

typedef bool compile_unit_fn(void *context, const struct compile_unit *unit, struct err *err);

/* Visits the units in the file's order. A build id without DWARF has none. Left out are those of gcc and GNU as,
 * and those whose .dwo file is missing. `cancelled` may be NULL. */
bool symbols_list_units(struct symbols *symbols, const struct build_id *build_id, const atomic_bool *cancelled,
                        compile_unit_fn *visit, void *context, struct err *err);
