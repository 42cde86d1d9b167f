/* The memory map that ends jemalloc's and gperftools' dumps, and /proc/PID/maps, of which it is a copy. It allocates
 * nothing, so the agent uses it too. */
#pragma once

#include "lib/base/text.h"

/* Borrows the line's text. */
struct map_line {
    uint64_t start, end, offset;
    uint64_t inode;       /* 0 if there is no file, or the line does not tell */
    struct bytes written; /* the path as the line has it, which is how an envelope's mapped_files name it */
    struct bytes path;    /* the same without " (deleted)"; "[stack]" and the like, or empty, if there is no file */
    bool executable;
    bool by_address; /* `offset` is an address as the file has them: the map does not show where the code lies in it */
};

/* Whether the dump starts like one of the formats that have a map. */
bool memory_map_belongs_in(struct bytes dump);
/* Whether the line is the first of such a dump, or of its map. */
bool memory_map_is_boundary(struct cursor line);
/* Splits a dump at its map's heading; false if it has none. */
bool memory_map_split(struct bytes dump, struct bytes *records, struct bytes *map);
/* Reads a line in the kernel's layout, or in the older "START-END: PATH". */
bool map_line_parse(struct bytes line, struct map_line *out);
/* Servers replace their code by an anonymous copy, so as to have it on huge pages. If `line`, the current one of `map`,
 * is such a copy, this makes it a mapping of the file in whose place it lies. */
void map_line_restore(const struct lines *map, struct map_line *line);
/* The next line that maps code from a file; false at the end. */
bool memory_map_next_code(struct lines *map, struct map_line *out);
/* Copies a path as a C string, or is false if it does not fit. */
bool map_path_copy(struct bytes path, char *out, size_t out_bytes);

static inline bool map_line_is_deleted(const struct map_line *line) {
    return line->path.len != line->written.len;
}
