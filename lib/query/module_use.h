/* How much of a profile depends on the symbols of each of its modules. */
#pragma once

#include "lib/query/load.h"

/* What `symbols`, `lookup` and `doctor` weigh stacks by: allocated bytes, and in-use bytes for a stack without any. */
#define FIELDS_OF_WEIGHT (FIELD_BIT(FIELD_ALLOC_BYTES) | FIELD_BIT(FIELD_INUSE_BYTES))

static inline uint64_t stack_weight(const struct profile *profile, size_t stack) {
    const uint64_t *allocated = profile->columns[FIELD_ALLOC_BYTES], *in_use = profile->columns[FIELD_INUSE_BYTES];
    if (allocated && allocated[stack])
        return allocated[stack];
    return in_use ? in_use[stack] : 0;
}

/* A stack counts once for a module, however often it passes through. */
struct module_use {
    bool needs_symbols;     /* some stack has an address in it, rather than names */
    uint64_t bytes;         /* of the stacks with such an address */
    uint64_t lacking_bytes; /* of those in which one of them has no DWARF */
    uint64_t unnamed_bytes; /* of those in which one of them has not even a name */
};

/* Selects by the query's selection_params, and loads the weights and frames. With `key`, it describes the selection in
 * the answer under that name. */
bool load_weighted(struct load *load, const struct query *query, json_t *answer, const char *key, struct err *err);
/* *out is by module id, and the caller frees it. *total_bytes is the weight of all stacks. */
bool module_use_count(const struct load *load, struct module_use **out, uint64_t *total_bytes, struct err *err);
