/* A folder with one indexed profile for each source file, and index.json, which maps the one to the other. */
#pragma once

#include "lib/memprof/memprof.h"
#include "lib/symbols/units.h"

/* A zeroed one is empty and ready. */
struct unit_profiles {
    struct string_set sources;     /* paths without "." and ".." */
    VEC(struct key_set) functions; /* by source */
};

void unit_profiles_deinit(struct unit_profiles *units);
/* A compile_unit_fn whose context is a struct unit_profiles. Units of one source file are joined. */
bool unit_profiles_add(void *context, const struct compile_unit *unit, struct err *err);
/* Replaces only the files whose content changes, and counts the profiles among them. Removes the profiles that the
 * previous index names and the new one does not. */
bool unit_profiles_write(const struct unit_profiles *units, const struct memprof *whole, unsigned version,
                         const char *folder, size_t *changed, struct err *err);
