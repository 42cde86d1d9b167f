/* Text that has to fit a width. Thread: any. */
#pragma once

#include <stddef.h>

/* The columns that UTF-8 text without control characters takes. */
size_t text_width(const char *text);

/* Each shortens such text, in place, to at most `width` columns, and marks what is missing. */
void shorten_end(char *text, size_t width);
void shorten_start(char *text, size_t width);
/* A C++ name loses what says least first: std's inline namespaces, its return type, template arguments and parameters
 * from the innermost out, and then its outer scopes. */
void shorten_function(char *text, size_t width);
