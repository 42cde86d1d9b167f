/* The top functions of a recording, for people. */
#pragma once

#include "client/run/recording.h"

/* Prints on standard output. */
bool summary_print(const struct recording *recording, struct symbols *symbols, struct err *err);
