/* The program's own anonymous mappings. Every one is counted, under the stack that made it, for as long as it can be
 * accessed. Ranges are whole pages. Thread: under the sampler's lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct mapping {
    uintptr_t start, end;
    uint32_t stack;
    bool accessible, shared;
};

/* The range must be free. */
void mappings_add(struct mapping mapping);
void mappings_remove(uintptr_t start, uintptr_t end);
void mappings_protect(uintptr_t start, uintptr_t end, bool accessible);
/* NULL if the address is in none. */
const struct mapping *mappings_find(uintptr_t address);
/* Whether there is any. Thread: any. */
bool mappings_exist(void);
/* In a forked child, whose table is new. Shared ones stay the parent's alone. */
void mappings_inherit(void);
