/* The names that `jeprof --raw` and `pprof --raw` put before a text dump:
 *
 *     --- symbol
 *     binary=PATH
 *     0xADDRESS OUTER--INLINED
 *     ---
 *     --- heap
 */
#pragma once

#include "lib/base/text.h"
#include "lib/profile/stack_table.h"

/* Borrows the dump. A zeroed one has no names. */
struct jeprof_names {
    struct key_set addresses;
    VEC(struct bytes) chains; /* by id in `addresses` */
};

void jeprof_names_deinit(struct jeprof_names *names);
/* The dump's lines, from after the names if it has any. */
struct lines jeprof_names_skip(struct bytes dump);
bool jeprof_names_read(struct jeprof_names *names, struct bytes dump, struct err *err);
/* The functions at a return address; empty if jeprof did not know them. */
struct bytes jeprof_names_find(const struct jeprof_names *names, uint64_t address);
/* Takes the innermost function off a chain that is not empty. */
struct bytes jeprof_names_pop(struct bytes *chain);
