/* When each side of a comparison is taken, if it has no time range and its processes have ended. */
#pragma once

#include "lib/commands/common/load.h"

/* For loads after load_select() and load_select_base(). A side that has ended is moved to when it last ran. Then the
 * older side is moved back to the other's age. A warning says so. A side that never had anything in use is refused. */
bool moments_choose(struct load *main_load, struct load *base, const struct metric *metric, struct store_reader *reader,
                    json_t *answer, struct err *err);
