/* The best profiles and processes of a fleet. Each member sends its own best, and their sort keys decide among those.
 */
#pragma once

#include "lib/fleet/fleet.h"
#include "lib/select/processes.h"

extern const struct peer_call call_profiles, call_processes;

/* With `peak`, it is store_find_peak(). */
bool fleet_list_profiles(struct fleet *fleet, const struct selection *selection, uint64_t limit, bool peak,
                         profile_row_fn *visit, void *context, struct err *err);
bool fleet_list_processes(struct fleet *fleet, const struct selection *selection, const struct process_order *order,
                          process_row_fn *visit, void *context, struct err *err);
