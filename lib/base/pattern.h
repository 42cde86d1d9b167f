/* Users' regular expressions: PCRE2's syntax, and POSIX's extended one where that goes beyond it. They work on bytes,
 * and a newline is a character like any other. Thread: any number may match with one pattern. */
#pragma once

#include "lib/base/err.h"

enum { PATTERN_MAX_BYTES = 4096 };

enum pattern_scope { PATTERN_ANYWHERE, PATTERN_WHOLE_TEXT };

struct pattern;

/* A bad one is ERR_USAGE, and one that is too large ERR_LIMIT; the caller puts the flag's name before the message. */
bool pattern_create(const char *text, enum pattern_scope scope, struct pattern **out, struct err *err);
/* Accepts NULL. */
void pattern_destroy(struct pattern *pattern);
/* Fails with ERR_LIMIT if the pattern needs too many steps or too much memory for this text. */
bool pattern_match(const struct pattern *pattern, const char *text, bool *matches, struct err *err);
