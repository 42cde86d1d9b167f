/* keep-detail: replaces the blocks of a series' reports of one hour by partials. The reports stay in their chunks, so
 * that repeats are still known, and coverage and charts do not change. One partial has the counters. The gauges are
 * split at the borders of hours, into a partial for each run of hours over which they are the same. */
#pragma once

#include "lib/store/db/writer.h"

upkeep_fn upkeep_downsample;
