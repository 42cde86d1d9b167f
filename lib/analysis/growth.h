/* Tells a value that rises steadily, as a leak's does, from a cache that fills once, a sawtooth, and noise. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { GROWTH_MIN_VALUES = 3 };

/* For values in the order of time: 0 if they do not rise steadily. Else the share of all pairs in which the later is
 * greater, less the share in which it is smaller, so 1 at most. */
double growth_steadiness(const uint64_t *values, size_t count);
