/* What an ELF file's headers say about it. It takes a few small reads and no DWARF. Thread: any. */
#pragma once

#include "lib/profile/frames.h"

#include <libelf.h>
#include <limits.h>

struct elf_file {
    struct build_id build_id;      /* len is 0 if it was linked without one */
    enum symbol_quality quality;   /* at least SYMBOLS_DYNAMIC; never SYMBOLS_PARTIAL, which only the DWARF can tell */
    bool has_table;                /* a full symbol table */
    bool has_code;                 /* false for a separate debug file, whose program headers give no true offsets */
    bool is_linked;                /* a program or library, or the debug file of one; not an object or core file */
    bool is_split;                 /* a .dwo or .dwp file */
    bool is_package;               /* a .dwp file */
    char debug_link[NAME_MAX + 1]; /* the file name in .gnu_debuglink, or "" */
};

/* What is not an ELF file gives ERR_UNSUPPORTED. The descriptor's position is left alone. */
bool elf_file_read(int fd, struct elf_file *out, struct err *err);
/* The same by path, which errors name. */
bool elf_file_read_path(const char *path, struct elf_file *out, struct err *err);
/* Refuses, with advice, a file that cannot give names to a profile by itself. */
bool elf_file_check_binary(const struct elf_file *file, struct err *err);

/* Reads the file and checks it so. */
bool elf_file_read_binary(const char *path, struct elf_file *out, struct err *err);

/* Whether the file would add to what a daemon holds for its build id. A partial one has the DWARF already, and
 * lacks only parts. `has_program` is false for a separate debug file alone. */
static inline bool elf_file_is_wanted(const struct elf_file *file, enum symbol_quality held, bool has_program) {
    return (file->quality > held && held != SYMBOLS_PARTIAL) || (file->has_code && !has_program);
}

/* Looks for the separate debug file of the user's own binary where debuggers do: by its debug link beside it, in
 * .debug/ and under /usr/lib/debug, and by build id. False unless there is a better file with the same build id. */
bool elf_file_find_debug(const char *path, const struct elf_file *file, char out_path[static PATH_MAX],
                         struct elf_file *out);

/* Where a program's code lies in its file and in memory. */
struct code_segment {
    uint64_t offset, address, size;
};

struct code_map {
    VEC(struct code_segment) segments;
};

/* For a file with has_code. The caller ends out->segments even after a failure. */
bool code_map_read(const char *path, struct code_map *out, struct err *err);
/* False if the byte at that offset of the file is not code. */
bool code_map_address(const struct code_map *map, uint64_t offset, uint64_t *address);

/* Opens a file for reading without ever blocking on a pipe or device. */
bool elf_file_open(const char *path, int *fd, struct err *err);
/* libelf's handle, which the caller ends with elf_scoped() or elf_end(). */
bool elf_open(int fd, Elf_Cmd how, Elf **out, struct err *err);
void elf_scoped(Elf **elf);
/* "" if the section has none. */
const char *elf_section_name(Elf *elf, Elf_Scn *section);
/* The content of the first section of that name; empty if there is none. It lasts as long as the handle. */
struct bytes elf_section_bytes(Elf *elf, const char *name);
