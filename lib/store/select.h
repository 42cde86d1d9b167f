/* Sums of stored profiles, by the rules in docs/arithmetic.md. */
#pragma once

#include "lib/base/memory_pool.h"
#include "lib/profile/coverage.h"
#include "lib/store/store.h"

/* One consistent view of the store on a connection of its own. Thread: one at a time. Keep it briefly, as the
 * write-ahead log cannot shrink under it. Once *cancelled, which may be NULL, is set, calls fail with ERR_CANCELLED. */
struct store_reader;

bool store_reader_open(struct store *store, const atomic_bool *cancelled, struct store_reader **out, struct err *err);
/* Takes the address of the pointer, which may be NULL, so that it serves SCOPED. */
void store_reader_close(struct store_reader **reader);

/* Reads no block, so it is quick. The services that have a selected profile are added to `services`, by name, unless
 * that is NULL. */
bool store_cover(struct store_reader *reader, const struct selection *selection, struct coverage *out,
                 struct string_set *services, struct err *err);
/* Sums those of `fields` that the selection has; one profile picked by its id is given as it was reported. Ids in *out
 * follow arrival, so what is written from it must be put in an order of its own. *out starts zeroed, and the caller
 * ends it even after a failure. Before it reads stacks, it raises the reservation to what a query needs for so many. */
bool store_select(struct store_reader *reader, const struct selection *selection, enum select_mode mode,
                  field_set fields, struct reservation *reservation, struct profile *out, struct coverage *coverage,
                  struct err *err);

/* Totals over all stacks for one step of time and one value of a label. */
struct series_point {
    const char *group; /* "" where the label is absent */
    int64_t start_ms;
    field_set fields;
    uint64_t totals[FIELD_MIN_ACCESSES]; /* the summed fields, by the rules for that step's range */
};

typedef bool series_point_fn(void *context, const struct series_point *point, struct err *err);
/* Visits the steps that hold data, by group and then by time. Steps start at multiples of step_ms and are cut to the
 * selection's range. `group_by` is a label's key, or NULL. */
bool store_series(struct store_reader *reader, const struct selection *selection, const char *group_by, int64_t step_ms,
                  series_point_fn *visit, void *context, struct err *err);
