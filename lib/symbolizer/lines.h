/* DWARF line programs, versions 2 to 5. libdw sorts all rows of a unit together, which mixes those of discarded code
 * with the live ones. This reader keeps sequences apart. */
#pragma once

#include "lib/profile/frames.h"
#include "lib/symbolizer/addresses.h"
#include "lib/symbolizer/forms.h"

struct line_sections {
    struct bytes lines, line_strings, strings;
};

struct source_file {
    const char *name;
    uint64_t folder;
    const uint8_t *md5;         /* or NULL */
    const char *path, *md5_hex; /* NULL until they are asked for */
};

/* Borrows the sections. A zeroed one has no files and no rows. */
struct line_table {
    struct cursor program;
    struct form_sizes sizes;
    uint8_t instruction_bytes, line_range, opcode_base;
    int line_base;
    const uint8_t *operand_counts; /* of the standard opcodes, from 1 */
    const char *compiler_folder;
    VEC(struct source_file) folders, files; /* by the numbers that the DWARF uses */
};

struct source_place {
    uint64_t file;
    uint32_t line, column;
    bool found;
};

/* The caller ends *out even after a failure. */
bool line_table_init(struct line_table *out, const struct line_sections *sections, uint64_t offset,
                     const char *compiler_folder, struct err *err);
void line_table_deinit(struct line_table *table);
/* Fills places[i], which starts zeroed, for each address that a row covers. */
bool line_table_find(const struct line_table *table, const struct addresses *addresses, struct source_place *places,
                     struct err *err);
/* Gives the frame a file's whole path and its checksum, which are kept in `strings`, unless the number names none. */
bool line_table_file(struct line_table *table, uint64_t file, struct string_set *strings, struct frame *out,
                     struct err *err);
