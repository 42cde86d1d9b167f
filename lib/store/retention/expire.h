/* What goes by age: under the retention, under the size cap, and baselines that have waited in vain. */
#pragma once

#include "lib/store/db/writer.h"

upkeep_fn upkeep_retention, upkeep_size, upkeep_baselines;
