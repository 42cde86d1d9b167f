/* What clang will make of each context of a profile, worked out without compiling. Thread: any. */
#pragma once

#include "lib/memprof/delivery.h"

struct preview_context {
    uint32_t stack; /* one of the profile's that are summed into it: the lead build's largest */
    uint64_t hash;  /* of the frames, without inline flags */
    uint64_t bytes, objects, samples;
    uint64_t checked_bytes, hinted_cold_bytes; /* what the checked build allocated, and of that with the cold hint */
    struct hint_averages averages;             /* as measured */
    bool undersampled;                         /* it would be cold, but for too few samples */
    enum hint hint;
    enum hint previous; /* HINT_COUNT if it has no earlier class */
    struct delivery_verdict verdict;
};

struct preview_input {
    const struct profile *profile; /* with FIELDS_CLANG */
    const struct frames *frames;   /* with all of `calls` */
    const struct hint_thresholds *thresholds;
    bool has_callees;        /* the export carries them */
    struct build_id checked; /* the program whose hints are counted */
};

/* Borrows the frames. A zeroed one is empty. */
struct preview {
    VEC(struct preview_context) contexts;
    uint64_t bytes_left_out, bytes_other_versions;
    bool has_hints; /* the sampler saw the checked build call an operator new with a hint */
};

void preview_deinit(struct preview *preview);
/* The caller ends *out even after a failure. */
bool preview_init(struct preview *out, const struct preview_input *input, struct err *err);
/* Sets each context's `previous` to its class in an earlier export, under the same thresholds. */
bool preview_compare(struct preview *preview, const struct memprof *earlier, const struct hint_thresholds *thresholds,
                     struct err *err);
/* The least factor by which an average must change for the class to change: 1 on a threshold, and infinite if no
 * factor does it. A context that must change both averages has the greater of the two. */
double preview_margin(const struct preview_context *context, const struct hint_thresholds *thresholds);
