/* The listings of lib/select for a fleet: each member lists its share, and the rows are merged in the listing's order.
 */
#pragma once

#include "lib/fleet/fleet.h"
#include "lib/select/processes.h"

extern const struct peer_call call_services, call_series, call_modules, call_builds, call_senders;

bool fleet_list_services(struct fleet *fleet, const struct selection *selection, service_row_fn *visit, void *context,
                         struct err *err);
bool fleet_list_series(struct fleet *fleet, const struct selection *selection, series_row_fn *visit, void *context,
                       struct err *err);
bool fleet_list_modules(struct fleet *fleet, module_row_fn *visit, void *context, struct err *err);
bool fleet_list_builds(struct fleet *fleet, const struct selection *selection, build_fn *visit, void *context,
                       struct err *err);
bool fleet_count_senders(struct fleet *fleet, const struct selection *selection, struct sender_counts *out,
                         struct err *err);
