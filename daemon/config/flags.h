/* memprofd's command line. */
#pragma once

#include "lib/base/params.h"

#include <stdio.h>

/* Reads the settings' flags, and "config", "check-config", "help" and "version". argv ends with NULL. */
bool flags_read(char *const *argv, struct params *out, struct err *err);
void flags_print_help(FILE *out);
