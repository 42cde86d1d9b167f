/* A command line as params, and params as help. */
#pragma once

#include "lib/base/params.h"

#include <stdio.h>

/* Reads the option at argv[*at] and steps over it and its value: --name VALUE, --name=VALUE, the same with one dash as
 * LLVM's tools allow, or -x VALUE and -xVALUE for a letter. Names cannot be abbreviated, so a new option never
 * changes what a script means. argv ends with NULL. */
bool argument_read_option(char *const *argv, size_t *at, const struct param_spec *const lists[static PARAM_LISTS],
                          struct params *out, struct err *err);

static inline bool argument_is_option(const char *argument) {
    return argument[0] == '-' && argument[1];
}

/* Prints each option beside its help. `specs` may be NULL. */
void argument_print_help(const struct param_spec *specs, FILE *out);
/* Prints the text and a newline, filling lines from `indent` on. The first line has `column` characters already. */
void argument_print_wrapped(const char *text, size_t column, size_t indent, FILE *out);
