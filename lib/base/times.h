/* Times are milliseconds since 1970 in UTC, and durations are milliseconds. Code in lib/ is told the time. */
#pragma once

#include "lib/base/text.h"

#include <pthread.h>
#include <time.h>

#define TIME_NONE INT64_MIN
#define NS_PER_MS INT64_C(1000000)
#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
/* The end of the year 9999. Valid times and durations lie from 0 to here, so their sums cannot overflow. */
#define TIME_MAX_MS INT64_C(253402300799999)

static inline int64_t time_of_timespec(struct timespec time) {
    return (time.tv_sec * SECOND_MS) + (time.tv_nsec / NS_PER_MS);
}

static inline struct timespec timespec_of_time(int64_t ms) {
    return (struct timespec){ms / SECOND_MS, ms % SECOND_MS * NS_PER_MS};
}

int64_t time_now_ms(void);
int64_t time_monotonic_ms(void);

/* Waits on a condition, with its lock held. False once time_monotonic_ms() has reached the deadline. */
static inline bool time_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ms) {
    struct timespec deadline = timespec_of_time(deadline_ms);
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline) == 0;
}

/* RFC 3339, "2026-03-01 12:00:00 UTC", a date (midnight in UTC), Unix seconds, "now", or an age such as "2h". */
bool time_parse(const char *text, int64_t now_ms, int64_t *out_ms, struct err *err);
/* "500ms", "10m", "1.5h", "1h30m", "90d", "2w". A bare number is seconds. */
bool duration_parse(const char *text, int64_t *out_ms, struct err *err);

struct short_text text_of_time(int64_t ms);    /* RFC 3339 in UTC, with milliseconds if there are any */
struct short_text text_of_duration(double ms); /* "250 ms", "1.5 s", "3.2 h" */
