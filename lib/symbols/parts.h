/* Parts: the other files that a binary's DWARF needs. What a binary says of them is a stranger's text, and becomes a
 * path only through part_locate(), which is for the user's own files. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/vec.h"

#include <limits.h>

enum part_kind {
    PART_DWO,    /* one unit of split DWARF */
    PART_SHARED, /* what dwz moved out of several binaries: .gnu_debugaltlink */
};

struct part {
    enum part_kind kind;
    uint64_t id;        /* the unit's DWO id, or the hash of the shared file's build id */
    const char *name;   /* as the binary gives them */
    const char *folder; /* "" if it gives none */
    uint64_t content;   /* hash of the file that is held for it, or 0 if there is none */
};

/* The strings are borrowed from the bytes that it was read from. A zeroed one is empty. */
struct part_list {
    VEC(struct part) items;
};

void part_list_write(const struct part_list *parts, struct buf *out);
/* The caller ends out->items even after a failure. */
bool part_list_read(struct cursor *c, struct part_list *out, struct err *err);

/* Tries each place where the part may lie, from `*place`, which starts at 0: as named, under the binary's folder, under
 * the compiler's folder, and beside the binary. False when none is left. The file may be of another build. */
bool part_locate(const struct part *part, const char *binary_path, unsigned *place, char out[static PATH_MAX]);
/* Says that `missing` parts, this one among them, are absent. `package` is the name of a .dwp file, or "". */
void part_explain_missing(const struct part *part, size_t missing, const char *package, struct buf *out);
/* The path of the .dwp file beside the binary, or "". */
void part_find_package(const char *binary_path, char out[static PATH_MAX]);
