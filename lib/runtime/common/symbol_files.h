/* Finds the files that tell about a binary's code: the binary, its separate debug file, and its split DWARF. */
#pragma once

#include "lib/runtime/common/binary.h"

struct symbol_file {
    const struct binary *binary;
    const char *name;
    bool is_part; /* a .dwp or .dwo file */
};

/* It may set *held to what the daemon holds now. Left alone, that assumes that DWARF still lacks parts. False ends the
 * search. */
typedef bool symbol_file_fn(void *context, const struct symbol_file *file, enum symbol_quality *held);

/* Visits, in the order above, each file that adds to `held`. `path` is where the binary is or was. False if a visit
 * was. */
bool symbol_files_visit(const struct binary *binary, const char *path, enum symbol_quality held, symbol_file_fn *visit,
                        void *context);
