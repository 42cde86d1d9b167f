/* How much of a profile has anything to do with the program's own code, rather than with libc and the runtimes alone.
 */
#pragma once

#include "lib/profile/frames.h"
#include "lib/profile/profile.h"

struct own_code {
    bool is_present;      /* in some stack that has any value */
    uint64_t alloc_bytes; /* of all stacks that have it */
};

/* With `needs_lines`, only frames that the compiler can match count. */
bool own_code_measure(const struct profile *profile, const struct frames *frames, bool needs_lines,
                      struct own_code *out, struct err *err);
