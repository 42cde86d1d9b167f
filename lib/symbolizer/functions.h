/* The entries of a unit that stand for code: function bodies and inlined calls, at any depth.
 *
 * They are a small share of all entries, and gcc hides some inside types. libdw's calls for stepping cost several times
 * what the rest of symbolizing does, so the stepping is done here, by sizes worked out once for each abbreviation. */
#pragma once

#include "lib/base/err.h"

#include <elfutils/libdw.h>

struct function_entry {
    Dwarf_Die die;
    size_t depth;      /* among all entries, so what is inside another is deeper */
    size_t ended_from; /* earlier entries at this depth or deeper have ended; the others contain this one */
    bool inlined, is_call;
    bool is_enough; /* the visitor sets it to end the walk */
};

typedef bool function_entry_fn(void *context, struct function_entry *entry, struct err *err);

/* Visits them in the file's order, in which each comes before those inside it. */
bool functions_visit(Dwarf_Die *unit, function_entry_fn *visit, void *context, struct err *err);
/* The same, and the entries of call instructions among them. */
bool functions_visit_with_calls(Dwarf_Die *unit, function_entry_fn *visit, void *context, struct err *err);
/* The linkage name, else the plain one, as LLVM chooses; NULL if there is neither. */
const char *function_name(Dwarf_Die *function);

/* Fills *err from libdw's last error, and is false. */
bool err_libdw(struct err *err, const char *doing);
