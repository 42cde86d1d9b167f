/* memprofd's command line. */
#pragma once

#include "lib/base/params.h"

#include <stdio.h>

#define FLAGS_PURPOSE                                                                                                  \
    "Collects heap profiles, answers memprofctl, and keeps a merged snapshot of each service for the compiler. It "    \
    "stays in the foreground, logs to stderr, and needs no options."
#define FLAGS_EXAMPLE "memprofd --snapshot-dir /srv/profiles --retention 90d --listen 127.0.0.1:4040"

/* Those that are no settings: "config", "check-config", "help" and "version". */
extern const struct param_spec flags_of_program[];

/* Reads these and the settings' flags. argv ends with NULL. */
bool flags_read(char *const *argv, struct params *out, struct err *err);
void flags_print_help(FILE *out);
