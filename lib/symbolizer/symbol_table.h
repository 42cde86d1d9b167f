/* Names from ELF symbol tables, for code without DWARF. */
#pragma once

#include "lib/base/err.h"
#include "lib/symbolizer/addresses.h"

struct symbol {
    const char *name; /* NULL if no function covers the address; it may end in "@VERSION" */
    uint64_t size;
};

/* Improves symbols[i] with the file's full and dynamic tables. Only a function's own bytes get its name: in a stripped
 * file the nearest symbol is usually another function's. Names last until the program ends. */
bool symbol_table_find(const char *path, const struct addresses *addresses, struct symbol *symbols, struct err *err);
