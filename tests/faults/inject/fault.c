#include "tests/faults/inject/fault.h"

#include <errno.h>
#include <stdatomic.h>

static atomic_int armed_error;
static atomic_bool lasting;
static _Atomic int64_t calls_left;

void fault_arm(struct fault fault, uint64_t nth) {
    calls_left = (int64_t)nth;
    lasting = fault.lasting;
    armed_error = fault.error;
}

bool fault_disarm(void) {
    armed_error = 0;
    return calls_left < 0;
}

static bool strikes(bool is_allocation) {
    int error = armed_error;
    if (!error || (error == ENOMEM) != is_allocation)
        return false;
    int64_t left = calls_left--;
    if (left > 0 || (left < 0 && !lasting))
        return false;
    errno = error;
    return true;
}

bool fault_strikes_allocation(void) {
    return strikes(true);
}

bool fault_strikes_write(void) {
    return strikes(false);
}

bool fault_is_for_writes(void) {
    return armed_error && armed_error != ENOMEM;
}
