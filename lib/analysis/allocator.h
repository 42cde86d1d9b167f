/* Tells the frames of allocators and of the standard library from a program's own. */
#pragma once

#include "lib/profile/frames.h"

enum allocator_role {
    ROLE_PROGRAM,
    ROLE_ENTRY,    /* malloc, operator new and their kin: whatever lies leafward of it is the allocator too */
    ROLE_PROFILER, /* jemalloc's sampling: the same holds of its caller, whatever prefix that was built with */
    ROLE_RUNTIME,  /* the allocator's at the leaf end only: the same runtimes also start threads and call main */
    ROLE_STANDARD, /* the standard library of C++ or Rust */
};

static inline bool allocator_role_is_allocator(enum allocator_role role) {
    return role != ROLE_PROGRAM && role != ROLE_STANDARD;
}

/* `module` is the base name of the frame's file, or "". */
enum allocator_role allocator_role(const struct frame *frame, const char *module);
/* Whether this may be the interceptor with which each stack of a raw MemProf dump begins. The runtime is linked into
 * the program, so without symbols only its place in the stack gives it away. */
bool allocator_may_be_interceptor(const struct frame *frame);
