#include "lib/analysis/coverage_report.h"

#include "lib/analysis/metric.h"

json_t *json_of_sources(source_set sources) {
    json_auto_t *names = json_array();
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        if ((sources & SOURCE_BIT(source)) && json_array_append_new(names, json_string(source_name(source))))
            return NULL;
    return json_incref(names);
}

json_t *json_of_metrics(field_set available) {
    json_auto_t *names = json_array();
    for (const struct metric *metric = metrics; metric->name; metric++)
        if (metric_is_available(metric, available) && json_array_append_new(names, json_string(metric->name)))
            return NULL;
    return json_incref(names);
}

json_t *json_of_coverage(const struct coverage *coverage) {
    return json_pack("{so so so so so so sb}", "profiles", json_of_u64(coverage->profiles), "processes",
                     json_of_u64(coverage->processes), "first_time", json_of_time(coverage->first_ms), "last_time",
                     json_of_time(coverage->last_ms), "sources", json_of_sources(coverage->sources), "metrics",
                     json_of_metrics(coverage->fields), "coarse", coverage->coarse);
}
