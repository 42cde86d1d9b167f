/* Keeps the counters of the stacks, and the heap as it was at its peak. Thread: under the sampler's lock. */
#pragma once

#include "lib/runtime/sampler/objects.h"

enum sampled_hint { HINT_NONE, HINT_NOT_COLD, HINT_COLD };

/* How many forks lie behind this process. An object with another number is inherited. */
extern uint16_t counters_forks;

static inline bool object_is_own(const struct object *object) {
    return object->forks == counters_forks;
}

void counters_allocated(const struct object *object, enum sampled_hint hint);
/* The object begins or ceases to be in use at that age of the table. */
void counters_hold(const struct object *object, uint64_t age_ms);
void counters_release(const struct object *object, uint64_t age_ms);
void counters_mapped(uint32_t stack, int64_t bytes);
