/* What standard output is. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Its columns; 0 if it is not a terminal. */
size_t terminal_width(void);
/* Whether it is a terminal that shows colour, and NO_COLOR is not set. */
bool terminal_has_color(void);
