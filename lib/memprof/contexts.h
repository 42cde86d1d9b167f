/* A profile's stacks as clang sees them: without the frames that lack DWARF, with line offsets masked to 16 bits, and
 * summed where function, line offset and column are all equal. Thread: any. */
#pragma once

#include "lib/memprof/hint.h"
#include "lib/memprof/memprof.h"
#include "lib/profile/frames.h"

/* One of the profile's stacks. */
struct context_part {
    struct memprof_stack_id stack; /* with its own inline flags */
    uint32_t context;              /* ID_NONE if it is left out, or is no allocation */
    uint32_t innermost;            /* the first of its locations that has frames, if it has a context */
};

/* Of its parts' inline flags it has those that, from the leaf on, are set first. */
struct context {
    struct memprof_stack_id stack;
    uint32_t part; /* the one that it has them from */
};

/* How the contexts use a location. */
enum { USED_AS_LEAF = 1, USED_AS_CALLER = 2 };

struct context_location {
    uint32_t first, count;         /* into chain_frames, innermost first; count is 0 if it is left out */
    uint64_t hash, factor;         /* a context's hash is that of its callers times factor, plus hash */
    struct memprof_stack_id alone; /* its frames without any callers */
    unsigned used;
};

struct contexts {
    VEC(struct context) items;
    uint64_t *sums[FIELD_COUNT];        /* by context, for the profile's fields */
    struct context_part *parts;         /* by the profile's stack id */
    struct context_location *locations; /* by the profile's location id */
    VEC(struct memprof_frame_id) chain_frames;
    bool *undersampled;                   /* by context; NULL unless the profile has FIELD_SAMPLES */
    uint64_t bytes_total, bytes_left_out; /* the latter for lack of DWARF */
    uint64_t bytes_other_versions;        /* left out too, as frames->calls calls them stale */
};

void contexts_deinit(struct contexts *contexts);
/* Adds the frames, stacks and names to *memprof, and no sites; sorting it ends the ids in *out. The names are
 * borrowed from the profile and the frames. `frames` may be NULL
 * if all of the profile is imported. *out starts zeroed, and the caller ends it even after a failure. */
bool contexts_find(const struct profile *profile, const struct frames *frames, struct memprof *memprof,
                   struct contexts *out, struct err *err);

/* For a profile with FIELDS_CLANG: hints[stack id] becomes the enum hint of the context that the stack is summed into,
 * or HINT_NOT_COLD if it is left out. A sampled stack that was allocated by code without DWARF goes by its own values.
 */
bool memprof_classify_stacks(const struct profile *profile, const struct frames *frames,
                             const struct hint_thresholds *thresholds, uint8_t *hints, struct err *err);

/* The field combined over the context's parts; 0 if none of them has it. */
static inline uint64_t contexts_measured(const struct contexts *contexts, uint32_t context, enum field field) {
    uint64_t value = field < FIELD_COUNT && contexts->sums[field] ? contexts->sums[field][context] : 0;
    return value == field_identity(field) ? 0 : value;
}

/* What clang is told: the same, except that a context with too few samples has no lifetime and 5 accesses per byte and
 * second, so that it is not cold. */
static inline uint64_t contexts_value(const struct contexts *contexts, uint32_t context, enum field field) {
    bool is_withheld = contexts->undersampled && contexts->undersampled[context];
    if (is_withheld && field == FIELD_LIFETIME_DENSITY)
        return contexts_measured(contexts, context, FIELD_ALLOC_OBJECTS) * 5 * HINT_DENSITY_SCALE;
    return is_withheld && field == FIELD_LIFETIME_MS ? 0 : contexts_measured(contexts, context, field);
}

static inline struct hint_averages contexts_averages(const struct contexts *contexts, uint32_t context) {
    return hint_averages_of(contexts_value(contexts, context, FIELD_ALLOC_OBJECTS),
                            contexts_value(contexts, context, FIELD_LIFETIME_MS),
                            contexts_value(contexts, context, FIELD_LIFETIME_DENSITY));
}
