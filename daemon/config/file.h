/* The configuration file: INI, with one key for each setting. */
#pragma once

#include "lib/base/cursor.h"
#include "lib/base/params.h"

/* Checks every key and value and adds them to *out. An error names the line. It sets
 * inih's options, which belong to the process. */
bool config_parse(struct bytes text, struct params *out, struct err *err);
