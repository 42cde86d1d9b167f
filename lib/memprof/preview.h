/* What clang will make of each context of a profile, worked out without compiling. Thread: any. */
#pragma once

#include "lib/memprof/hint.h"
#include "lib/memprof/memprof.h"
#include "lib/profile/frames.h"

/* What the context's innermost frame calls. Only a call of operator new gets a hint. */
enum preview_allocator {
    ALLOCATOR_NEW,
    ALLOCATOR_MALLOC,  /* or calloc, realloc and their kin */
    ALLOCATOR_LIBRARY, /* a function without DWARF, which allocates further in */
    ALLOCATOR_UNKNOWN, /* an import does not say, nor does a runtime without symbols */
};

/* How a context's class reaches its allocation. */
enum preview_delivery {
    DELIVERY_DIRECT,   /* all contexts of the call agree */
    DELIVERY_INLINING, /* they agree once the call is inlined as in the profiled build */
    DELIVERY_CLONING,  /* they differ in callers further out, which only ThinLTO tells apart */
    DELIVERY_NONE,     /* it is no call of operator new */
};

struct preview_context {
    uint32_t stack;           /* one of the profile's that are summed into it */
    const struct frame *call; /* the innermost frame that clang sees */
    uint64_t hash;            /* of the frames, without inline flags */
    uint64_t bytes, objects;
    struct hint_averages averages;
    enum hint hint;
    enum hint previous; /* HINT_COUNT if it has no earlier class */
    enum preview_allocator allocator;
    enum preview_delivery delivery;
};

/* Borrows the frames. A zeroed one is empty. */
struct preview {
    VEC(struct preview_context) contexts;
    uint64_t bytes_left_out;
};

void preview_deinit(struct preview *preview);
/* The profile has FIELDS_CLANG. The caller ends *out even after a failure. */
bool preview_init(struct preview *out, const struct profile *profile, const struct frames *frames,
                  const struct hint_thresholds *thresholds, struct err *err);
/* Sets each context's `previous` to its class in an earlier export, under the same thresholds. */
bool preview_compare(struct preview *preview, const struct memprof *earlier, const struct hint_thresholds *thresholds,
                     struct err *err);
/* The least factor by which an average must change for the class to change: 1 on a threshold, and infinite if no
 * factor does it. A context that must change both averages has the greater of the two. */
double preview_margin(const struct preview_context *context, const struct hint_thresholds *thresholds);
