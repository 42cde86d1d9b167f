/* The time by which data expires. It is the wall clock, except that a step forward is believed only once it has held
 * for a day; until then time goes on from where it was, at the pace of a clock that cannot be set. */
#pragma once

#include "lib/base/times.h"

struct trusted_clock {
    int64_t stored_ms;        /* the last trusted time before the store was opened, or TIME_NONE */
    int64_t offset_ms;        /* trusted time less steady time, or TIME_NONE before the first reading */
    int64_t doubted_since_ms; /* the steady time at which the wall clock ran ahead, or TIME_NONE */
};

#define CLOCK_DOUBT_MS DAY_MS

struct trusted_clock trusted_clock_from(int64_t stored_ms);
/* Never later than wall_ms. */
int64_t trusted_clock_read(struct trusted_clock *clock, int64_t wall_ms, int64_t steady_ms);
