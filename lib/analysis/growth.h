/* Tells a leak from a cache that levels off, a step, a cycle, a sawtooth and sampling noise, by one stack's history in
 * one process. docs/leaks.md has the rules in words, and tests/unit/test_growth.c measures them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GROWTH_MIN_POINTS = 8, GROWTH_MAX_POINTS = 128, GROWTH_PROBES = 8 };

#define GROWTH_WIDEST_MARGIN 3.0

/* What one report says of the stack. */
struct growth_point {
    int64_t time_ms;
    double bytes;
    double objects;  /* 0: unknown */
    double variance; /* of `bytes`, where that is an estimate */
    double age_ms;   /* the mean over the bytes; negative: unknown */
};

struct growth {
    size_t first; /* the point at which it began */
    double bytes, bytes_per_hour;
    double steadiness; /* of all pairs of points since then, the share that rose less the share that fell */
    double margin;     /* by what factor it passes every test, from 1 to GROWTH_WIDEST_MARGIN */
};

/* Which of a process's `reports`, from the oldest, is to be its point number `point` of `points`. Each point comes from
 * its own stretch of the history, at an irregular place, so that the points fall in step with no cycle. */
size_t growth_pick(size_t reports, size_t points, size_t point);
/* A first look, at a few of the points, so that most histories need not be read in full. Probes go by time, and the
 * last is the last point. */
size_t growth_probe(size_t points, size_t probe);
bool growth_is_suspect(const double probes[static GROWTH_PROBES], const struct growth_point *last);
/* Whether the points, which are in the order of time and GROWTH_MAX_POINTS at most, end in a leak. */
bool growth_find(const struct growth_point *points, size_t count, struct growth *out);
/* Among many processes, chance alone makes a stack grow in a few. Whether this growth counts, if growth was found in
 * so many of the processes that have the stack. */
bool growth_convinces(const struct growth *growth, size_t growing, size_t examined);
