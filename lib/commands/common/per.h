/* --per, which makes two selections of different sizes comparable. */
#pragma once

#include "lib/commands/common/load.h"

enum per { PER_PROCESS, PER_HOUR, PER_NOTHING };

/* Its row, for a list of parameters. */
extern const char *const per_names[];
#define PER_PARAM_SPEC                                                                                                 \
    {.name = "per",                                                                                                    \
     .value = "UNIT",                                                                                                  \
     .choices = per_names,                                                                                             \
     .help = "divide each side by its processes or its hours: process or hour"}

/* Refuses one that means nothing for the metric. */
bool per_read(const struct params *params, const struct metric *metric, enum per *out, struct err *err);
/* NULL for PER_NOTHING. */
const char *per_name(enum per per);
/* What the values of a load that is not empty are divided by: more than 0, and 1 for PER_NOTHING. */
bool per_divisor(enum per per, const struct metric *metric, const struct load *load, double *out, struct err *err);
