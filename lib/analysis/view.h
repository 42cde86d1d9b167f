/* Stacks as people read them: demangled frames with inlining spelled out, less the allocator's own frames at the leaf
 * end, and filtered by --focus and --ignore. Cutting frames changes no total. Thread: one at a time. */
#pragma once

#include "lib/base/params.h"
#include "lib/profile/frames.h"
#include "lib/profile/profile.h"

#include <stdatomic.h>

/* The function of the one frame that a stack without any is shown with. */
#define VIEW_NO_STACK "[no stack]"

struct view_frame {
    uint32_t function;          /* id in view.functions, the same for the same name in any build */
    uint32_t location;          /* id in the stack table; ID_NONE for VIEW_NO_STACK */
    const struct frame *symbol; /* file, line, inlined, origin and the mangled name */
    const char *module;         /* its name for people, or "" */
};

/* Borrows the stack table and the frames. A zeroed one is empty. */
struct view {
    VEC(struct view_frame) frames; /* by frame id */
    struct string_set functions;   /* demangled names */
    const struct stack_table *table;
    const struct frames *symbols;
    uint8_t *traits; /* by frame id */
    uint32_t *current;
    VEC(uint32_t) root; /* the functions of --root; ID_NONE for one that no frame has */
    bool focused;
};

/* Frame ids, leaf first. */
struct view_stack {
    const uint32_t *frames;
    size_t depth;
};

/* --focus, --ignore, --hide, --root and --skip-std. */
extern const struct param_spec view_params[];

/* Refuses a bad pattern, naming its flag. view_init() does too; this is for doing so before the slow part. */
bool view_check(const struct params *params, struct err *err);
/* Whether --focus, --ignore or --root may leave stacks out. */
bool view_is_filtered(const struct params *params);
/* `sources` are those of the profile. `cancelled` may be NULL. The caller ends *out even after a failure. */
bool view_init(struct view *out, const struct stack_table *table, const struct frames *frames, source_set sources,
               const struct params *params, const atomic_bool *cancelled, struct err *err);
void view_deinit(struct view *view);

/* Valid until the next call. The depth is 0 if one of those leaves the stack out, and at least 1 otherwise. */
struct view_stack view_stack(struct view *view, size_t stack);

static inline const char *view_function(const struct view *view, uint32_t frame) {
    return view->functions.items.at[view->frames.at[frame].function].text;
}
