/* Stretches of time, and the arithmetic of averages over them. */
#pragma once

#include "lib/base/coder.h"
#include "lib/base/times.h"
#include "lib/base/vec.h"

#include <sys/param.h>

/* For comparison functions: -1, 0 or 1. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

typedef unsigned __int128 uint128_t;

/* It includes its start and not its end, and is empty unless from_ms < until_ms. */
struct period {
    int64_t from_ms, until_ms;
};

#define PERIOD_ALWAYS ((struct period){0, INT64_MAX})

/* The millisecond that starts then. */
static inline struct period period_at(int64_t time_ms) {
    return (struct period){time_ms, time_ms + 1};
}

static inline int64_t period_ms(struct period period) {
    return period.until_ms > period.from_ms ? period.until_ms - period.from_ms : 0;
}

static inline bool period_has(struct period period, int64_t time_ms) {
    return period.from_ms <= time_ms && time_ms < period.until_ms;
}

static inline struct period period_overlap(struct period a, struct period b) {
    return (struct period){MAX(a.from_ms, b.from_ms), MIN(a.until_ms, b.until_ms)};
}

static inline bool periods_meet(struct period a, struct period b) {
    return period_ms(period_overlap(a, b)) > 0;
}

/* The shortest that holds both. */
static inline struct period period_hull(struct period a, struct period b) {
    if (!period_ms(a) || !period_ms(b))
        return period_ms(a) ? a : b;
    return (struct period){MIN(a.from_ms, b.from_ms), MAX(a.until_ms, b.until_ms)};
}

/* For times that are not negative. */
static inline int64_t time_floor(int64_t ms, int64_t step_ms) {
    return ms - (ms % step_ms);
}

static inline int64_t time_ceil(int64_t ms, int64_t step_ms) {
    return time_floor(ms + step_ms - 1, step_ms);
}

/* The sooner of two times, either of which may be TIME_NONE. */
static inline int64_t time_sooner(int64_t a, int64_t b) {
    return a == TIME_NONE || (b != TIME_NONE && b < a) ? b : a;
}

static inline struct period period_of_hours(struct period period) {
    return (struct period){time_floor(period.from_ms, HOUR_MS), time_ceil(period.until_ms, HOUR_MS)};
}

/* Stands for the union of its periods. */
typedef VEC(struct period) period_list;

bool periods_add(period_list *list, struct period period, struct err *err);
/* Puts them in order, joins those that touch, and gives the time that they cover. */
int64_t periods_join(period_list *list);

void code_period(struct coder *c, struct period *period);
void periods_write(struct coder *c, period_list *list);
/* Adds those that were written to the list. */
bool periods_read(struct coder *c, period_list *list, struct err *err);

/* Rounds to the nearest integer. */
static inline uint64_t weighted_average(uint128_t weighted, int64_t duration_ms) {
    uint128_t average = duration_ms > 1 ? (weighted + (uint64_t)(duration_ms / 2)) / (uint64_t)duration_ms : weighted;
    return average > UINT64_MAX ? UINT64_MAX : (uint64_t)average;
}

/* qsort, for items that are often in order already, and for none at all. */
void sort_unless_sorted(void *items, size_t count, size_t item_bytes, int (*compare)(const void *, const void *));
