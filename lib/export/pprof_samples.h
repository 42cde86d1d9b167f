/* A profile in pprof's terms, in an order that depends on its content alone. A pprof location is a run of the view's
 * frames that ends with the first one that is not inlined, and a sample is a distinct stack of those. */
#pragma once

#include "lib/analysis/paths.h"
#include "lib/analysis/view.h"

/* Go's four, and one that --metric asks for. */
enum { PPROF_MAX_TYPES = 5 };

struct pprof_values {
    uint64_t of_type[PPROF_MAX_TYPES];
};

/* A zeroed one is empty. */
struct pprof_samples {
    struct string_set locations; /* paths of frame ids */
    uint32_t *location_order, *location_ranks;
    struct string_set stacks; /* paths of location ids */
    uint32_t *stack_order;
    VEC(struct pprof_values) values; /* by stack */
};

/* columns[type][stack id] are the values; a NULL column holds zeros. Stacks without any value are left out. The caller
 * ends *out even after a failure. */
bool pprof_samples_init(struct pprof_samples *out, struct view *view,
                        const uint64_t *const columns[static PPROF_MAX_TYPES], const atomic_bool *cancelled,
                        struct err *err);
void pprof_samples_deinit(struct pprof_samples *samples);
