/* A forked child's counters start from its parent's. The agent therefore ends each of the child's reports with a dump
 * from the moment of the fork, so that an allocation counts only in the process that made it. */
#pragma once

#include "lib/profile/profile.h"

/* Takes what `inherited` had allocated out of the profile. In-use values stay. */
bool inherited_subtract(struct profile *profile, const struct profile *inherited, struct err *err);
