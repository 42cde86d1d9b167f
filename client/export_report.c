#include "client/export_report.h"

bool export_report_show(const struct invocation *invocation, const json_t *report, struct err *err) {
    (void)err;
    fputs("Wrote ", stdout);
    text_put_escaped(params_get(&invocation->options, "output"), stdout);
    if (json_object_get(report, "units"))
        printf(": %s (%s changed)", text_of_many(json_u64_at(report, "units"), "compile unit").s,
               text_of_count(json_u64_at(report, "units_changed")).s);
    else if (json_object_get(report, "functions_kept"))
        printf(": %s", text_of_many(json_u64_at(report, "functions_kept"), "function").s);
    else
        printf(": %s", text_of_many(json_u64_at(report, "stacks"), "stack").s);
    printf(" from %s.\n", text_of_many(json_u64_at(report, "profiles"), "profile").s);
    return true;
}
