/* What is wrong with the stacks of raw MemProf dumps, as far as the compiler is concerned. */
#pragma once

#include "lib/commands/common/load.h"

enum { MEMPROF_DEFAULT_DEPTH = 30, MEMPROF_GREATEST_DEPTH = 255 };

/* Each sum is the weight of some stacks. */
struct module_health {
    bool is_program;        /* it has the allocator and its callers too, unlike a shared runtime */
    uint64_t stopped_bytes; /* they end in it, short of any thread's start and of the depth limit */
    uint64_t bare_bytes;    /* they have a frame in it from plain -gmlt */
    const char *bare_file;  /* the first by name of the source files that were compiled so, or NULL */
};

/* A zeroed one is empty. It borrows from the load. */
struct stack_health {
    struct module_health *modules; /* by module id */
    uint64_t cut_bytes;            /* they end at the depth limit */
    size_t cut_depth;
    uint64_t malloc_bytes, new_bytes; /* by how code with DWARF allocated them */
};

/* For a load with FIELDS_OF_WEIGHT and frames. The caller ends *out even after a failure. */
bool stack_health_check(const struct load *load, struct stack_health *out, struct err *err);

static inline void stack_health_deinit(struct stack_health *health) {
    free(health->modules);
}
