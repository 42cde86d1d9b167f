/* Sums a metric by source line within the functions whose names match. A function has a listing for each file that it
 * has lines in, and for each version of that file that a checksum tells apart. */
#pragma once

#include "lib/analysis/metric.h"
#include "lib/analysis/view.h"
#include "lib/base/pattern.h"

/* A function is listed if the pattern matches its name, or if that is the pattern's very text, as a C++ name with its
 * brackets does not match itself. */
struct function_choice {
    const char *text;
    const struct pattern *pattern; /* NULL if the text is none */
};

/* Puts "total", "function_count" and "functions", the `limit` listings with the most under them, or all for 0.
 * docs/queries.md describes them. */
bool line_tally(struct view *view, const struct measure *measure, struct function_choice functions, size_t limit,
                const atomic_bool *cancelled, json_t *answer, struct err *err);
