/* lib/select/select.h for a fleet: each member sums its share into a partial, and the partials are added. */
#pragma once

#include "lib/fleet/fleet.h"

extern const struct peer_call call_sum, call_stacks;

bool fleet_cover(struct fleet *fleet, const struct selection *selection, struct coverage *out,
                 struct string_set *services, struct err *err);
bool fleet_sum(struct fleet *fleet, const struct selection *selection, enum select_mode mode, field_set fields,
               struct partial *out, struct err *err);
/* store_load_stacks(), for a catalog that has its number from fleet_read_id(). */
bool fleet_load_stacks(struct fleet *fleet, int64_t catalog, const uint32_t *numbers, size_t count,
                       struct stack_table *table, uint32_t *ids, struct err *err);
