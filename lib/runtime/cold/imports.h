/* The tables through which the loaded files call one another's functions. */
#pragma once

#include <stdbool.h>

struct import {
    const char *name; /* NULL ends a list */
    void *target;
};

/* Whether the address is in the main program, whose own functions are called without any table. */
bool imports_is_in_program(const void *address);
/* Points each loaded file's entries for these names at their targets. False if one could not be written. */
bool imports_redirect(const struct import *imports);
