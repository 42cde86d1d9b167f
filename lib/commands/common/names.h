/* Words that messages about selections share. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/intern.h"

/* How the warning about an empty selection opens. */
#define DESCRIBE_EMPTY "no profile "

/* Appends "a, b, c and 12 more". */
void describe_names(const struct string_set *names, struct buf *out);
