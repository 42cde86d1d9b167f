/* POSIX extended regular expressions from users. */
#pragma once

#include "lib/base/err.h"

#include <regex.h>

/* A bad one is ERR_USAGE; the caller puts the flag's name before the message. */
bool pattern_create(const char *text, regex_t **out, struct err *err);
/* Accepts NULL. */
void pattern_destroy(regex_t *pattern);
