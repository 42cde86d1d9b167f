/* lib/select/chart.h for a fleet. If only the largest groups are wanted, the members first send all groups' scores, and
 * are told which to keep. Then each sends its sums before their averages are taken.
 *
 * Maximums do not add, so for them the members send each change of a sum. One that has too many sends its own maximums
 * instead, which then count as standing for their whole step. */
#pragma once

#include "lib/fleet/fleet.h"
#include "lib/select/chart_request.h"

extern const struct peer_call call_scores, call_chart;

bool fleet_chart(struct fleet *fleet, const struct selection *selection, const struct chart_request *request,
                 chart_point_fn *visit, void *context, struct err *err);
