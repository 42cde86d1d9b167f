/* What --metric can ask for, and its value for each stack of a profile. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/params.h"
#include "lib/profile/coverage.h"
#include "lib/profile/frames.h"

struct metric {
    const char *name;      /* "alloc_bytes" */
    const char *unit;      /* "bytes", "count", "milliseconds" or "accesses/byte/s" */
    field_set fields;      /* that it is worked out from */
    unsigned summed;       /* the field or memory figure that is added up */
    field_set variance;    /* the one that holds its variance where it is sampled, or none */
    source_set sources;    /* the only ones that it draws on; 0: all */
    enum select_mode mode; /* how its profile is selected */
    unsigned divisor;      /* 0 for a plain sum; else it is a mean: sum / objects / divisor */
    bool cold_only;        /* only contexts that clang would mark cold count */
};

/* Ends with a zeroed one. */
extern const struct metric metrics[];
/* In the same order. It ends with NULL. */
extern const char *const metric_names[];
/* --metric, and the thresholds that cold_bytes goes by. */
extern const struct param_spec metric_params[];

/* The metric that --metric names, else inuse_bytes where `available` has it, else alloc_bytes. One that the data lacks
 * is ERR_UNSUPPORTED, with those that it has. With nothing available, only the name is checked. */
bool metric_choose(const struct params *params, field_set available, const struct metric **out, struct err *err);

static inline bool metric_is_available(const struct metric *metric, field_set available) {
    return (available & metric->fields) == metric->fields;
}

/* The fields to select for it. The number of samples decides whether a context can be called cold. */
static inline field_set metric_needs(const struct metric *metric, field_set available) {
    return metric->fields | (metric->cold_only ? available & FIELD_BIT(FIELD_SAMPLES) : 0);
}

/* Whether it is a level at a moment, which never adds over time. */
static inline bool metric_is_gauge(const struct metric *metric) {
    return metric->fields & TOTALS_GAUGE;
}

/* Resident memory is known only for a whole process. */
static inline bool metric_has_stacks(const struct metric *metric) {
    return !(metric->fields & TOTALS_MEMORY);
}

/* Refuses one that has none. */
bool metric_check_stacks(const struct metric *metric, struct err *err);

/* A metric over some stacks. A mean is added up as its numerator and denominator, and divided last. */
struct amount {
    uint64_t sum;
    uint64_t objects;  /* 0 unless the metric is a mean */
    uint64_t variance; /* of a sum that is estimated from samples, in KiB squared */
};

static inline void amount_add(struct amount *total, struct amount part) {
    total->sum = add_saturating(total->sum, part.sum);
    total->objects = add_saturating(total->objects, part.objects);
    total->variance = add_saturating(total->variance, part.variance);
}

static inline bool amount_is_empty(struct amount amount) {
    return !amount.sum && !amount.objects;
}

double amount_value(const struct metric *metric, struct amount amount);
/* An exact integer for a sum, and a real for a mean. */
json_t *json_of_amount(const struct metric *metric, struct amount amount);
/* The standard error of the sum. */
double amount_error(struct amount amount);
/* Puts the amount under `key`, and its standard error under "KEY_error" if it has one. */
bool amount_put(json_t *object, const char *key, const struct metric *metric, struct amount amount, struct err *err);

/* A metric's amount for each stack of a profile, which it borrows. A zeroed one is empty. */
struct measure {
    const struct metric *metric;
    const uint64_t *sums, *objects, *variances; /* by stack id; NULL reads as 0 */
    uint64_t *owned;
};

/* `params` may hold clang's thresholds, for cold_bytes. The caller ends *out even after a failure. */
bool measure_init(struct measure *out, const struct metric *metric, const struct profile *profile,
                  const struct frames *frames, const struct params *params, struct err *err);
void measure_deinit(struct measure *measure);

static inline struct amount measure_at(const struct measure *measure, size_t stack) {
    return (struct amount){measure->sums ? measure->sums[stack] : 0, measure->objects ? measure->objects[stack] : 0,
                           measure->variances ? measure->variances[stack] : 0};
}
