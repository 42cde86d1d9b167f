/* The hint that clang gives an allocation context, in clang's own 32-bit floating point. */
#pragma once

#include "lib/base/params.h"

enum hint { HINT_NOT_COLD, HINT_COLD, HINT_HOT, HINT_COUNT };

/* The runtime keeps densities in hundredths. */
enum { HINT_DENSITY_SCALE = 100 };

/* clang's -mllvm options. Start from HINT_THRESHOLDS_INIT, which holds its defaults. */
struct hint_thresholds {
    float cold_density;       /* -memprof-lifetime-access-density-cold-threshold */
    uint32_t cold_lifetime_s; /* -memprof-ave-lifetime-cold-threshold */
    uint32_t hot_density;     /* -memprof-min-ave-lifetime-access-density-hot-threshold */
    bool hot_hints;           /* -memprof-use-hot-hints, which clang 19 always has on */
};

#define HINT_COLD_DENSITY 0.05
#define HINT_COLD_LIFETIME_S 200
#define HINT_THRESHOLDS_INIT                                                                                           \
    {.cold_density = (float)HINT_COLD_DENSITY, .cold_lifetime_s = HINT_COLD_LIFETIME_S, .hot_density = 1000}

/* The rows of hint_params, for a list that holds others too. */
// clang-format off
#define HINT_COLD_PARAM_SPECS                                                                                          \
    {.name = "cold-lifetime", .value = "DURATION", .help = "the least mean lifetime of a cold context (200s)"},        \
    {.name = "cold-density", .value = "N", .help = "a cold context has fewer accesses per byte and second (0.05)"}
#define HINT_PARAM_SPECS                                                                                               \
    HINT_COLD_PARAM_SPECS,                                                                                             \
    {.name = "hot-density", .value = "N", .help = "a hot context has more accesses per byte and second (1000)"},       \
    {.name = "hot-hints", .help = "tell hot contexts from others, as clang 19 does"}
// clang-format on

extern const struct param_spec hint_params[];

/* Reads hint_params into what *thresholds already holds. */
bool hint_thresholds_read(struct hint_thresholds *thresholds, const struct params *params, struct err *err);
/* The cold lifetime that the parameters ask for, or clang's default. */
bool hint_cold_lifetime_read(const struct params *params, uint64_t *out_ms, struct err *err);

/* The two numbers that decide. Without objects they are not finite, as in clang. */
struct hint_averages {
    float lifetime_ms;
    float density; /* accesses per byte and second */
};

/* From FIELD_ALLOC_OBJECTS, FIELD_LIFETIME_MS and FIELD_LIFETIME_DENSITY. A count above 32 bits is scaled first. */
struct hint_averages hint_averages_of(uint64_t objects, uint64_t lifetime_ms, uint64_t lifetime_density);
enum hint hint_classify(const struct hint_thresholds *thresholds, struct hint_averages averages);
/* "notcold", "cold" or "hot", as clang spells them. */
const char *hint_name(enum hint hint);
/* By enum hint, with NULL after the last. */
extern const char *const hint_names[];
