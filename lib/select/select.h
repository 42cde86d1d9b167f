/* Answers from the store, by the rules in docs/arithmetic.md. Each is made in three steps: store_cover() resolves the
 * selection, store_sum() sums it into a partial, and partial_finish() takes the averages. */
#pragma once

#include "lib/select/partial.h"
#include "lib/store/store.h"

/* As measured for a MemProf export of real C++ stacks, which needs the most. */
enum { QUERY_BYTES_PER_STACK = 700 };

/* Reads no block. The reader remembers the answer, so asking again is free. The services that have a selected profile
 * are added to `services`, by name, unless that is NULL. */
bool store_cover(struct store_reader *reader, const struct selection *selection, struct coverage *out,
                 struct string_set *services, struct err *err);
/* Sums those of `fields` that the selection has; one profile picked by its id is given as it was reported. *out starts
 * zeroed, and the caller ends it even after a failure. Before it reads stacks, it raises the reservation to what a
 * query needs for so many. */
bool store_sum(struct store_reader *reader, const struct selection *selection, enum select_mode mode, field_set fields,
               struct reservation *reservation, struct partial *out, struct err *err);
/* All three steps. Ids in *out follow arrival, so what is written from it must be put in an order of its own.
 * `coverage` may be NULL. */
bool store_select(struct store_reader *reader, const struct selection *selection, enum select_mode mode,
                  field_set fields, struct reservation *reservation, struct profile *out, struct coverage *coverage,
                  struct err *err);
