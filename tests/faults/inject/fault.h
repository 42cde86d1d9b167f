/* Makes the Nth allocation or write of the process fail, on any thread and in any library. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct fault {
    int error;    /* ENOMEM is for allocations, and any other for calls that change a file or sync it */
    bool lasting; /* all later ones fail too */
};

/* `nth` counts from 0. */
void fault_arm(struct fault fault, uint64_t nth);
/* Says whether it struck. */
bool fault_disarm(void);

/* For the stand-ins: each counts a call, and sets errno if that is to fail. */
bool fault_strikes_allocation(void);
bool fault_strikes_write(void);
/* Whether a fault for writes is armed. */
bool fault_is_for_writes(void);

#define FAULT_EXPORTED __attribute__((visibility("default")))
