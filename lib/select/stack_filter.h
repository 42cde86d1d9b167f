/* Keeps a report's totals to some of its stacks, for a chart that depends on names. It reads the report's block. */
#pragma once

#include "lib/store/db/block.h"
#include "lib/store/db/chunk.h"

/* Start it with the first member set. */
struct stack_filter {
    const struct string_set *hashes; /* of the stacks that count */
    struct key_set catalogs;
    VEC(struct key_set) numbers; /* of those stacks in each of the catalogs */
    struct block block, scratch;
};

void stack_filter_deinit(struct stack_filter *filter);
/* Replaces what the report counts for, in those fields. */
bool stack_filter_apply(struct stack_filter *filter, struct db *db, int64_t catalog, field_set fields,
                        struct report *report, struct err *err);
