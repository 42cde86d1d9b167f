/* A forked child's counters start from its parent's. The agent therefore ends each of the child's reports with a dump
 * from the moment of the fork, so that an allocation counts only in the process that made it. */
#pragma once

#include "lib/decode/decode.h"

/* decode() for an input whose envelope has inherited_bytes. */
bool inherited_decode(const struct decode_input *input, struct decoded *out, struct err *err);
