/* From the flags and the configuration file to a set of settings. */
#pragma once

#include "daemon/settings.h"

/* Combines the defaults, the file that the flag "config" names, and the other flags. With `running`, which may be
 * NULL, settings that only a restart can change keep their values from it, and a warning is logged. */
bool settings_load(const struct params *flags, const struct settings *running, struct settings **out, struct err *err);
