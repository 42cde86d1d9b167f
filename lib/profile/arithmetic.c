#include "lib/profile/arithmetic.h"

#include <sys/param.h>

#define LONE_REPORT_STANDS_MS (15 * MINUTE_MS)
#define LEAST_STANDS_MS (5 * SECOND_MS) /* the next report must have time to arrive */
#define MOST_AHEAD_MS HOUR_MS

int64_t report_stands_ms(int64_t interval_ms, int64_t gap_ms) {
    if (interval_ms > 0)
        return MAX(2 * MIN(interval_ms, TIME_MAX_MS), LEAST_STANDS_MS);
    return gap_ms == TIME_NONE ? LONE_REPORT_STANDS_MS : 2 * MIN(MAX(gap_ms, MINUTE_MS), DAY_MS);
}

bool report_check_time(int64_t time_ms, int64_t now_ms, struct err *err) {
    if (time_ms < 0 || time_ms > TIME_MAX_MS)
        return err_set(err, ERR_MALFORMED, "the profile's time is not between the years 1970 and 9999");
    return time_ms - MOST_AHEAD_MS <= now_ms ||
           err_set(err, ERR_MALFORMED,
                   "the profile's time is %s, which is more than an hour ahead of the clock here (%s); set the clock "
                   "that is wrong, or give --time",
                   text_of_time(time_ms).s, text_of_time(now_ms).s);
}

void counter_change_add(struct counter_change *change, uint64_t before, uint64_t after) {
    enum { ROUNDING_SHARE = 16 };
    change->before = add_saturating(change->before, before);
    change->after = add_saturating(change->after, after);
    change->vanished = add_saturating(change->vanished, after ? 0 : before);
    change->appeared = add_saturating(change->appeared, before ? 0 : after);
    change->fell |= after && after < before - (before / ROUNDING_SHARE);
}

/* When a library is unloaded or a binary is replaced, its stacks go on under other frames, so new stacks explain as
 * many vanished bytes as they have. Our own profilers never reset, and name each life of a process apart. */
bool counter_was_reset(const struct counter_change *change, enum source source, bool cut) {
    if (change->after < change->before)
        return true;
    if (cut || SOURCE_BIT(source) & (SOURCES_LAST_TOTALS | SOURCE_BIT(SOURCE_SAMPLER)))
        return false;
    return change->fell || change->vanished > change->appeared;
}

/* Nothing says which new stack a vanished one has become, so they all give up their share of what was counted. */
uint64_t counter_growth(const struct counter_change *change, uint64_t before, uint64_t after) {
    if (before || !change->vanished)
        return after > before ? after - before : 0;
    if (change->appeared <= change->vanished)
        return 0;
    __extension__ unsigned __int128 product = (unsigned __int128)after * (change->appeared - change->vanished);
    return (uint64_t)(product / change->appeared);
}
