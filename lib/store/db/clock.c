#include "lib/store/db/clock.h"

/* Callers read the two clocks at different moments, and slewing lets them drift apart. */
#define SLACK_MS (5 * MINUTE_MS)
/* Across a restart, a step cannot be told from the time for which the daemon was down. */
#define LONGEST_TRUSTED_PAUSE_MS DAY_MS

struct trusted_clock trusted_clock_from(int64_t stored_ms) {
    return (struct trusted_clock){.stored_ms = stored_ms, .offset_ms = TIME_NONE, .doubted_since_ms = TIME_NONE};
}

int64_t trusted_clock_read(struct trusted_clock *clock, int64_t wall_ms, int64_t steady_ms) {
    if (clock->offset_ms == TIME_NONE) {
        bool plausible = clock->stored_ms == TIME_NONE || wall_ms - LONGEST_TRUSTED_PAUSE_MS <= clock->stored_ms;
        clock->offset_ms = (plausible ? wall_ms : clock->stored_ms) - steady_ms;
    }
    if (wall_ms - steady_ms > clock->offset_ms + SLACK_MS) {
        if (clock->doubted_since_ms == TIME_NONE)
            clock->doubted_since_ms = steady_ms;
        if (steady_ms - clock->doubted_since_ms < CLOCK_DOUBT_MS)
            return steady_ms + clock->offset_ms;
    }
    clock->offset_ms = wall_ms - steady_ms;
    clock->doubted_since_ms = TIME_NONE;
    return wall_ms;
}
