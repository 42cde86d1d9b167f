/* A chart before its averages are taken: a timeline, and the names of its groups. */
#pragma once

#include "lib/select/groups.h"
#include "lib/select/stack_filter.h"
#include "lib/store/aggregates/timeline.h"

struct chart_sum {
    const struct chart_request *request;
    struct groups groups;
    struct timeline timeline;
    struct stack_filter stacks;
};

/* It borrows both. `kept` is as in struct groups. */
void chart_sum_init(struct chart_sum *sum, const struct chart_request *request, const struct string_set *kept);
void chart_sum_deinit(struct chart_sum *sum);
/* Sums the selection's reports in the reader's own store. */
bool chart_sum_store(struct chart_sum *sum, struct store_reader *reader, const struct selection *selection,
                     struct err *err);
/* Adds just a slice of their time, and leaves the sweep to whoever has the other stores' reports too. */
bool chart_sum_slice(struct chart_sum *sum, struct store_reader *reader, const struct selection *selection,
                     struct period slice, struct err *err);
