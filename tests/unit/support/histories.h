/* Seeded histories of one stack in one process, as a profiler would report them. Samples are born and die with their
 * objects, so the sampling error lasts from report to report for as long as the objects live. */
#pragma once

#include "lib/analysis/growth.h"

enum shape {
    SHAPE_LEVEL,
    SHAPE_CACHE,    /* fills evenly, for up to 60% of the history */
    SHAPE_WARM_UP,  /* fills ever more slowly, and is 98% full at the end or fuller */
    SHAPE_STEP,     /* at any time */
    SHAPE_CYCLE,    /* daily; without ages, the history holds a whole day at least */
    SHAPE_SAWTOOTH, /* of any period up to the history's length; without ages, two reports at least */
    SHAPE_SPIKES,
    SHAPE_FULL_VECTOR, /* doubles, and is full within the first quarter */
    HARMLESS_SHAPES,
    SHAPE_LEAK = HARMLESS_SHAPES,
    SHAPE_LATE_LEAK, /* begins between 30% and 70% of the history */
    SHAPE_LEAK_IN_BURSTS,
    SHAPE_LEAK_AFTER_WARM_UP,
    SHAPE_LEAK_UNDER_CYCLE,
    SHAPE_LEAK_UNDER_SAWTOOTH,
    SHAPE_DOUBLING,
    SHAPE_COUNT
};

enum profiler {
    PROFILER_SAMPLER,  /* one sample in 512 KiB, with ages */
    PROFILER_JEMALLOC, /* the same without ages */
    PROFILER_EXACT,
    PROFILER_COUNT
};

struct history {
    struct growth_point points[GROWTH_MAX_POINTS];
    size_t count;
};

extern const char *const shape_names[SHAPE_COUNT];

/* A number whose logarithm is evenly spread. */
double random_scale(uint64_t *seed, double least, double most);
/* A leak grows by `strength` times its noise: the standard deviation of the last report, from sampling and from all
 * that the stack does besides leaking. Reports are a minute apart. Histories with one `kind` have the same sizes
 * and periods, as those of one stack in two like processes do, and differ by the noise that `seed` gives. */
void history_make(uint64_t kind, uint64_t *seed, enum shape shape, enum profiler profiler, size_t reports,
                  double strength, struct history *out);
