/* What the sampler offers the cold allocator, whose own allocations are not the program's. */
#pragma once

#include "lib/runtime/common/hook.h"

/* Calls the work, and counts nothing that it allocates. NULL in a program without the sampler. */
HOOK __attribute__((weak)) void memprofd_run_unsampled(void (*work)(void));
