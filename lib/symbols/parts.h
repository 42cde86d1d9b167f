/* Parts: the other files that a binary's DWARF needs. What a binary says of them is a stranger's text, and becomes a
 * path only through part_locate(), which is for the user's own files. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/build_id.h"
#include "lib/base/vec.h"

#include <limits.h>

enum part_kind {
    PART_DWO,    /* one unit of split DWARF, in a .dwo file or in a .dwp file with the others */
    PART_SHARED, /* what dwz moved out of several binaries: .gnu_debugaltlink */
};

struct part {
    enum part_kind kind;
    uint64_t id;        /* the unit's DWO id, or the hash of the shared file's build id */
    const char *name;   /* as the binary gives it */
    const char *folder; /* where the compiler ran, or ""; of a shared file, its build id in hex */
    const char *found;  /* the path of the right file, if it was sought among the user's own; else "" */
    uint64_t content;   /* hash of the file that is held for it, or 0 if there is none */
};

/* The strings are borrowed from the bytes that it was read from. A zeroed one is empty. */
struct part_list {
    VEC(struct part) items;
};

uint64_t part_id_of_shared(const struct build_id *build_id);

void part_list_write(const struct part_list *parts, struct buf *out);
/* The caller ends out->items even after a failure. */
bool part_list_read(struct cursor *c, struct part_list *out, struct err *err);

/* Tries each place where the part may lie, from `*place`, which starts at 0: in a .dwp file that is named after the
 * binary, as named, under the binary's folder, under the compiler's folder, and beside the binary. False when none is
 * left. The file may be of another build. If the binary is a separate debug file, `program_path` may give its program;
 * else it is "". */
bool part_locate(const struct part *part, const char *binary_path, const char *program_path, unsigned *place,
                 char out[static PATH_MAX]);
/* Whether a .dwp file has the name that goes with a binary's: shop.dwp goes with shop and with shop.debug. */
bool package_is_named_after(const char *package_path, const char *binary_name);
/* Appends a sentence on `missing` absent parts, of which this is one. */
void part_explain_missing(const struct part *part, size_t missing, struct buf *out);
