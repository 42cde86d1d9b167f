/* The ELF files in a folder and below it. Thread: any. */
#pragma once

#include "lib/symbols/elf_file.h"

#include <stdatomic.h>

/* `file` is NULL for an ELF file or a folder that cannot be read, and *err then says why. Returning false ends the
 * walk with *err. */
typedef bool elf_walk_fn(void *context, const char *path, const struct elf_file *file, struct err *err);

/* Visits them by name, follows links, and passes over other files. `cancelled` may be NULL. */
bool elf_walk(const char *folder, const atomic_bool *cancelled, elf_walk_fn *visit, void *context, struct err *err);
