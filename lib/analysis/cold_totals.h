/* What the contexts of a preview come to: by class, by what will become of their hints, and by what did. */
#pragma once

#include "lib/base/json.h"
#include "lib/memprof/preview.h"

struct context_total {
    uint64_t contexts, bytes;
};

/* A zeroed one is empty. */
struct cold_totals {
    struct context_total classes[HINT_COUNT], undersampled, flipped, added;
    struct context_total deliveries[DELIVERY_COUNT], obstacles[OBSTACLE_COUNT]; /* of the cold ones */
    uint64_t delivered_bytes, missed_bytes, wrong_bytes;                        /* in the checked build */
};

/* `compared` says whether there is an earlier snapshot. */
void cold_totals_add(struct cold_totals *totals, const struct preview_context *context, bool compared);
/* Puts the members that docs/compiler.md lists. "check" is null unless `with_check` is set. */
bool cold_totals_put(const struct cold_totals *totals, bool with_check, json_t *answer, struct err *err);

static inline bool context_has_flipped(const struct preview_context *context) {
    return context->previous != HINT_COUNT && context->previous != context->hint;
}
