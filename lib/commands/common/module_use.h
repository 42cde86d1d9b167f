/* What `symbols`, `lookup` and `doctor` share: how much of a profile depends on each module, and who uses it. */
#pragma once

#include "lib/commands/common/load.h"

/* A stack weighs its allocated bytes or, if it has none, its in-use bytes. */
#define FIELDS_OF_WEIGHT (FIELD_BIT(FIELD_ALLOC_BYTES) | FIELD_BIT(FIELD_INUSE_BYTES))

static inline uint64_t stack_weight(const struct profile *profile, size_t stack) {
    const uint64_t *allocated = profile->columns[FIELD_ALLOC_BYTES], *in_use = profile->columns[FIELD_INUSE_BYTES];
    if (allocated && allocated[stack])
        return allocated[stack];
    return in_use ? in_use[stack] : 0;
}

/* Whether it is what the MemProf decoder makes up for addresses that lie in no file. */
static inline bool module_is_unmapped(const struct module *module) {
    return strcmp(module->path, "[unmapped]") == 0;
}

/* A stack counts once for a module, however often it passes through. */
struct module_use {
    bool needs_symbols;     /* some stack has an address in it, rather than names */
    uint64_t bytes;         /* of the stacks with such an address */
    uint64_t lacking_bytes; /* of those in which one of them has no DWARF, the allocator's own frames aside */
    uint64_t caller_bytes;  /* of those in which that is so of the allocator's caller */
};

/* For a load with FIELDS_OF_WEIGHT and frames. *out is by module id, and the caller frees it. *total_bytes is the
 * weight of all stacks. */
bool module_use_count(const struct load *load, struct module_use **out, uint64_t *total_bytes, struct err *err);

/* The caller owns *out: an object that lists, under each build id in hex, the services whose stacks use it. */
bool module_services(struct store_reader *reader, json_t **out, struct err *err);
/* A new object with the "build_id" (null if there is none), "name" and "services" of a module. */
json_t *json_of_module(const struct build_id *build_id, const char *name, const json_t *services);
