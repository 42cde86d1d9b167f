/* POSIX extended regular expressions from users, with the common additions: \d, \w, \s, \b, (?:...) and a first (?i).
 */
#pragma once

#include "lib/base/err.h"

#include <regex.h>

/* Of a pattern with its repeats spelled out, so that a{3} counts as aaa. */
enum { PATTERN_MAX_BYTES = 4096 };

/* A bad one is ERR_USAGE, and one that is too large ERR_LIMIT; the caller puts the flag's name before the message. */
bool pattern_create(const char *text, regex_t **out, struct err *err);
/* Accepts NULL. */
void pattern_destroy(regex_t *pattern);
/* Looks for the longest of the leftmost matches. `where` may be NULL, which is quicker. */
bool pattern_find(const regex_t *pattern, const char *text, bool *found, regmatch_t *where, struct err *err);
