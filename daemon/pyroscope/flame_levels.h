/* The answer of the query `flame`, in the form that Pyroscope gives a flame graph: a row of numbers for each depth. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/json.h"

/* Appends a FlameGraph, or with `is_diff` a FlameGraphDiff whose left side is the base. NULL gives a bare root. */
bool flame_levels_write(const json_t *answer, bool is_diff, struct buf *out, struct err *err);
