/* Sorts call stacks from the root on, so that those with the same callers stand together, and a stack comes before
 * those that continue it. It uses the threads that parallel_allow() has given. */
#pragma once

#include "lib/base/err.h"

#include <stddef.h>

/* Sorting uses up all but `id`. */
struct stack_sort_item {
    const uint32_t *elements; /* such as locations, leaf first */
    uint32_t depth;
    uint32_t id; /* the caller's own */
    uint64_t key;
};

struct stack_order {
    /* By element: its place in the order, from 1 to max_rank. Elements of rank 0 are passed over. */
    const uint32_t *ranks;
    uint32_t max_rank;
    /* May be NULL. Gets the sorted items piece by piece, in order and on any thread, while later ones are sorted. */
    bool (*visit)(void *context, struct stack_sort_item *items, size_t count, struct err *err);
    void *context;
};

/* Equal stacks end up in an order that does not depend on the number of threads. */
bool stack_sort(struct stack_sort_item *items, size_t count, const struct stack_order *order, struct err *err);
