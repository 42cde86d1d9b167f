/* A coverage as JSON. */
#pragma once

#include "lib/base/json.h"
#include "lib/profile/coverage.h"

/* "profiles", "processes", "first_time", "last_time", "sources", "metrics" (those that the data has) and "coarse". */
json_t *json_of_coverage(const struct coverage *coverage);
json_t *json_of_sources(source_set sources);
json_t *json_of_metrics(field_set available);
