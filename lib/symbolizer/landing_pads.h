/* Where a program's exception tables name a landing pad. */
#pragma once

#include "lib/base/err.h"
#include "lib/base/vec.h"

#include <libelf.h>

struct instruction_range {
    uint64_t start, end;
};

typedef VEC(struct instruction_range) code_range_list;

/* The ranges of calls that have one, by start. */
bool landing_pads_find(Elf *elf, code_range_list *out, struct err *err);
