/* What the tests that fail the Nth allocation or write share. */
#pragma once

#include "tests/faults/inject/fault.h"
#include "tests/unit/support/check.h"

#include <errno.h>

#define ONE_ALLOCATION {ENOMEM, false}
#define ALL_ALLOCATIONS {ENOMEM, true}
#define ONE_WRITE {EIO, false}
#define FULL_DISK {ENOSPC, true}

static inline bool is_long_run(void) {
    const char *value = getenv("MEMPROFD_LONG");
    return value && strcmp(value, "1") == 0;
}

/* Runs its body for each N, until one in which the fault is not reached: the body sets `struck` from fault_disarm().
 * A stride above 1 skips some, except in a long run. */
#define FOR_EACH_NTH(stride) for (uint64_t nth = 0, struck = true; struck; nth += is_long_run() ? 1 : (stride))

/* Ends the test with N and the error, unless the condition holds. */
#define assert_at_nth(condition, err)                                                                                  \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            fail_msg("%s is false at N = %ju, after \"%s\"", #condition, (uintmax_t)nth, (err)->msg);                  \
    } while (0)
