/* lib/select/chart_sum.h for a fleet: each member sends its timeline, and those are added. Maximums do not add, so for
 * them the members send their reports' gauges, slice by slice, and the sweep is made here. */
#pragma once

#include "lib/fleet/fleet.h"
#include "lib/select/chart_sum.h"

extern const struct peer_call call_chart;

bool fleet_sum_chart(struct fleet *fleet, const struct selection *selection, struct chart_sum *sum, struct err *err);
