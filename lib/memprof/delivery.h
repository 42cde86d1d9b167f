/* Whether a context's hint will reach its allocation, judged by the binary that was profiled. docs/compiler.md explains
 * each case. Thread: any. */
#pragma once

#include "lib/memprof/callees.h"

enum delivery {
    DELIVERY_DIRECT,             /* in any build, as all contexts of the call agree */
    DELIVERY_INLINING,           /* in any build, as they agree once the call is inlined */
    DELIVERY_CLONING,            /* only ThinLTO tells them apart */
    DELIVERY_INFALLIBLE,         /* the call has a clean-up, so it is only rewritten with -fnew-infallible */
    DELIVERY_CLONING_INFALLIBLE, /* both */
    DELIVERY_UNKNOWN,
    DELIVERY_NONE,
    DELIVERY_COUNT
};

/* Why a hint is not promised. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_MALLOC,
    OBSTACLE_LIBRARY,
    OBSTACLE_OTHER_COMPILER,
    OBSTACLE_TAIL_CALL,
    OBSTACLE_MERGED_CALL,
    OBSTACLE_PLAIN_GMLT,
    OBSTACLE_INDISTINCT,
    OBSTACLE_OTHER_BINARY,
    OBSTACLE_NO_CALLEES,
    OBSTACLE_LOCAL_CALLEE,
    OBSTACLE_MANY_CALLEES,
    OBSTACLE_COROUTINE,
    OBSTACLE_HIDDEN_CALLER,
    OBSTACLE_INDIRECT_CALL,
    OBSTACLE_LARGE_CALLEE,
    OBSTACLE_RECURSION,
    OBSTACLE_BY_NAME,
    OBSTACLE_NO_CODE,
    OBSTACLE_IMPORTED,
    OBSTACLE_COUNT
};

/* What the context's innermost frame calls. Only a call of operator new gets a hint. */
enum allocation_kind {
    ALLOCATION_NEW,
    ALLOCATION_MALLOC,  /* or calloc, realloc and their kin */
    ALLOCATION_LIBRARY, /* a function without DWARF, which allocates further in */
    ALLOCATION_UNKNOWN,
};

struct obstacle_text {
    const char *code;
    enum delivery delivery; /* unknown or none */
    const char *why;
};

extern const struct obstacle_text obstacles[OBSTACLE_COUNT];
extern const char *const delivery_names[DELIVERY_COUNT];

struct delivery_verdict {
    enum delivery delivery;
    enum obstacle obstacle;
    enum allocation_kind allocation;
    const struct frame *call; /* the innermost frame that clang sees */
};

/* Fill all but the last two members. */
struct delivery_evidence {
    const struct profile *profile;
    const struct frames *frames; /* with all of `calls` */
    const struct contexts *contexts;
    bool has_callees; /* the export carries them */
    struct callees callees;
    struct key_set plain_calls; /* the inner parts of inline chains that are known to have no clean-up */
};

bool delivery_evidence_init(struct delivery_evidence *evidence, struct err *err);
void delivery_evidence_deinit(struct delivery_evidence *evidence);
/* For one of the profile's stacks, whose class is told from all others' by its innermost `depth` frames; 0 if no
 * number of them does that. */
struct delivery_verdict delivery_judge(const struct delivery_evidence *evidence, uint32_t stack, size_t depth);
