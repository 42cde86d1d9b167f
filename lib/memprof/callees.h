/* The functions that each call was seen to reach, which ThinLTO needs in order to clone through an indirect one. A call
 * that is direct or inlined in the binary may be indirect in the source, so all count. clang looks a call up before it
 * inlines, so a call in the source has the callees of all its copies. Thread: any. */
#pragma once

#include "lib/memprof/contexts.h"

struct callee {
    uint64_t call, guid;
};

/* A zeroed one is empty. */
struct callees {
    VEC(struct callee) items; /* by both members */
};

struct callee_list {
    const struct callee *at;
    size_t count;
};

/* Finds none unless frames->calls has its flags. */
bool callees_find(const struct profile *profile, const struct frames *frames, const struct contexts *contexts,
                  struct callees *out, struct err *err);
struct callee_list callees_of(const struct callees *callees, const struct frame *frame);

static inline void callees_deinit(struct callees *callees) {
    vec_deinit(&callees->items);
}
