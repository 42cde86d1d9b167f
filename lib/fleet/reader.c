#include "lib/fleet/reader.h"

#include "lib/fleet/charts.h"
#include "lib/fleet/deletion.h"
#include "lib/fleet/listings.h"
#include "lib/fleet/names.h"
#include "lib/fleet/rankings.h"
#include "lib/fleet/sums.h"
#include "lib/select/elsewhere.h"

static bool has_catalog(int64_t catalog) {
    return catalog >= FLEET_ID_STEP;
}

void fleet_extend_reader(struct fleet *fleet, struct store_reader *reader) {
    static const struct elsewhere elsewhere = {
        .has = fleet_spans,
        .has_catalog = has_catalog,
        .cover = fleet_cover,
        .sum = fleet_sum,
        .sum_chart = fleet_sum_chart,
        .list_services = fleet_list_services,
        .list_series = fleet_list_series,
        .list_profiles = fleet_list_profiles,
        .list_processes = fleet_list_processes,
        .list_modules = fleet_list_modules,
        .list_builds = fleet_list_builds,
        .count_senders = fleet_count_senders,
        .load_stacks = fleet_load_stacks,
    };
    reader_extend(reader, &elsewhere, fleet);
}

const struct peer_call *fleet_call_named(const char *name) {
    static const struct peer_call *const calls[] = {
        &call_sum,     &call_stacks,   &call_chart,     &call_services, &call_series, &call_modules, &call_builds,
        &call_senders, &call_profiles, &call_processes, &call_frames,   &call_calls,  &call_delete};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (strcmp(calls[i]->name, name) == 0)
            return calls[i];
    return NULL;
}
