#include "lib/analysis/metric.h"

#include "lib/base/buf.h"
#include "lib/base/text.h"
#include "lib/memprof/contexts.h"
#include "lib/memprof/hint.h"

#include <math.h>

/* MemProf counts densities in hundredths. */
enum { DENSITY_SCALE = 100 };

#define SOURCES_LIFETIME (SOURCES_COMPILER | SOURCE_BIT(SOURCE_SAMPLER) | SOURCE_BIT(SOURCE_HEAPTRACK))

#define PLAIN(field, unit_name) .unit = (unit_name), .fields = FIELD_BIT(field), .summed = (field)
#define MEAN(field, unit_name, scale, from)                                                                            \
    .unit = (unit_name), .fields = FIELD_BIT(field) | FIELD_BIT(FIELD_ALLOC_OBJECTS), .summed = (field),               \
    .sources = (from), .divisor = (scale)

/* The default is the first of these that the data has. */
#define EACH_METRIC(ROW)                                                                                               \
    ROW("inuse_bytes", PLAIN(FIELD_INUSE_BYTES, "bytes"), .variance = FIELD_BIT(FIELD_INUSE_VARIANCE))                 \
    ROW("alloc_bytes", PLAIN(FIELD_ALLOC_BYTES, "bytes"), .variance = FIELD_BIT(FIELD_ALLOC_VARIANCE))                 \
    ROW("inuse_objects", PLAIN(FIELD_INUSE_OBJECTS, "count"))                                                          \
    ROW("alloc_objects", PLAIN(FIELD_ALLOC_OBJECTS, "count"))                                                          \
    ROW("mapped_bytes", PLAIN(FIELD_MAPPED_BYTES, "bytes"))                                                            \
    ROW("accesses", PLAIN(FIELD_ACCESSES, "count"))                                                                    \
    ROW("mean_lifetime", MEAN(FIELD_LIFETIME_MS, "milliseconds", 1, SOURCES_LIFETIME))                                 \
    ROW("access_density", MEAN(FIELD_LIFETIME_DENSITY, "accesses/byte/s", DENSITY_SCALE, SOURCES_COMPILER))            \
    ROW("cold_bytes", .unit = "bytes", .fields = FIELDS_CLANG, .summed = FIELD_ALLOC_BYTES,                            \
        .sources = SOURCES_COMPILER, .mode = SELECT_FOR_COMPILER, .cold_only = true)                                   \
    ROW("resident_bytes", PLAIN(TOTAL_OF_MEMORY(MEMORY_RESIDENT), "bytes"))

#define AS_METRIC(text, ...) {.name = (text), __VA_ARGS__},
#define AS_NAME(text, ...) (text),
const struct metric metrics[] = {EACH_METRIC(AS_METRIC){0}};
const char *const metric_names[] = {EACH_METRIC(AS_NAME) NULL};

const struct param_spec metric_params[] = {
    {.name = "metric",
     .value = "NAME",
     .choices = metric_names,
     .help = "inuse_bytes (the default, if the data has it), alloc_bytes, inuse_objects, alloc_objects; from some "
             "profilers also mapped_bytes, accesses, mean_lifetime, access_density, cold_bytes, and resident_bytes, "
             "which has no stacks"},
    HINT_PARAM_SPECS,
    {0},
};

static const struct metric *default_metric(field_set available) {
    for (const struct metric *metric = metrics; metric->name; metric++)
        if (metric_is_available(metric, available))
            return metric;
    return &metrics[1];
}

static bool refuse_absent(const struct metric *wanted, field_set available, struct err *err) {
    SCOPED(buf_deinit) struct buf names = {0};
    for (const struct metric *metric = metrics; metric->name; metric++)
        if (metric_is_available(metric, available))
            buf_printf(&names, "%s%s", names.len ? ", " : "", metric->name);
    const char *reason = "";
    if (!metric_has_stacks(wanted))
        reason = " (only the sampler of `memprofctl run` and libmemprofd-agent measure it)";
    else if (wanted->summed == FIELD_MAPPED_BYTES)
        reason = " (only the sampler of `memprofctl run` measures it)";
    else if (wanted->summed == FIELD_LIFETIME_MS)
        reason = " (only the sampler, MemProf and heaptrack measure it)";
    else if (wanted->fields & FIELD_BIT(FIELD_LIFETIME_DENSITY))
        reason = " (only MemProf and `memprofctl run --touch` measure it)";
    else if (wanted->summed == FIELD_ACCESSES)
        reason = " (only MemProf measures it)";
    else if (metric_is_gauge(wanted) && (available & FIELD_BIT(FIELD_LIFETIME_MS)))
        reason = " (MemProf has in-use values only through libmemprofd-agent)";
    return buf_ok(&names, err) &&
           err_set(err, ERR_UNSUPPORTED, "--metric: the selected profiles have no %s%s; they have %s", wanted->name,
                   reason, names.len ? (const char *)names.data : "no metric");
}

bool metric_choose(const struct params *params, field_set available, const struct metric **out, struct err *err) {
    size_t chosen = (size_t)(default_metric(available) - metrics);
    struct hint_thresholds thresholds = HINT_THRESHOLDS_INIT;
    if (!params_choice(params, "metric", metric_names, &chosen, err) || !hint_thresholds_read(&thresholds, params, err))
        return false;
    if (available && !metric_is_available(&metrics[chosen], available))
        return refuse_absent(&metrics[chosen], available, err);
    *out = &metrics[chosen];
    return true;
}

bool metric_check_stacks(const struct metric *metric, struct err *err) {
    return metric_has_stacks(metric) || err_set(err, ERR_USAGE,
                                                "--metric: %s has no stacks; it is for series, for top and diff by "
                                                "process, host or label, and `memprofctl memory` splits it into parts",
                                                metric->name);
}

double amount_value(const struct metric *metric, struct amount amount) {
    if (!metric->divisor)
        return (double)amount.sum;
    return amount.objects ? (double)amount.sum / (double)amount.objects / metric->divisor : 0;
}

json_t *json_of_amount(const struct metric *metric, struct amount amount) {
    return metric->divisor ? json_real(amount_value(metric, amount)) : json_of_u64(amount.sum);
}

double amount_error(struct amount amount) {
    return sqrt((double)amount.variance) * 1024;
}

bool amount_put(json_t *object, const char *key, const struct metric *metric, struct amount amount, struct err *err) {
    struct short_text error_key;
    snprintf(error_key.s, sizeof error_key.s, "%s_error", key);
    return json_put(object, key, json_of_amount(metric, amount), err) &&
           (!amount.variance || json_put(object, error_key.s, json_of_u64((uint64_t)amount_error(amount)), err));
}

static bool keep_cold(struct measure *measure, const struct profile *profile, const struct frames *frames,
                      const struct params *params, struct err *err) {
    struct hint_thresholds thresholds = HINT_THRESHOLDS_INIT;
    SCOPED(free_scoped) uint8_t *hints = malloc(profile->rows);
    measure->owned = calloc(profile->rows, sizeof *measure->owned);
    if (!hints || !measure->owned)
        return err_nomem(err);
    if (!hint_thresholds_read(&thresholds, params, err) ||
        !memprof_classify_stacks(profile, frames, &thresholds, hints, err))
        return false;
    for (size_t stack = 0; stack < profile->rows; stack++)
        if (hints[stack] == HINT_COLD)
            measure->owned[stack] = measure->sums[stack];
    measure->sums = measure->owned;
    return true;
}

bool measure_init(struct measure *out, const struct metric *metric, const struct profile *profile,
                  const struct frames *frames, const struct params *params, struct err *err) {
    *out = (struct measure){.metric = metric};
    if (!profile->rows || !metric_is_available(metric, profile->fields))
        return true;
    out->sums = profile->columns[metric->summed];
    out->objects = metric->divisor ? profile->columns[FIELD_ALLOC_OBJECTS] : NULL;
    FOR_EACH_FIELD (field, metric->variance)
        out->variances = profile->columns[field];
    return !metric->cold_only || keep_cold(out, profile, frames, params, err);
}

void measure_deinit(struct measure *measure) {
    free(measure->owned);
    *measure = (struct measure){0};
}
