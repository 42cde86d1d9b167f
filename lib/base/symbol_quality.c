#include "lib/base/symbol_quality.h"

#include "lib/base/vec.h"

#include <string.h>

static const char *const quality_names[] = {"none", "dynamic", "table", "partial", "dwarf"};

const char *symbol_quality_name(enum symbol_quality quality) {
    return quality_names[quality];
}

enum symbol_quality symbol_quality_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(quality_names); i++)
        if (strcmp(name, quality_names[i]) == 0)
            return (enum symbol_quality)i;
    return SYMBOLS_NONE;
}
