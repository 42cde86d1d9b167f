/* Distinct sequences of ids, leaf first: stacks once their frames have been replaced by something coarser, such as
 * names. A path is an entry of a string_set. */
#pragma once

#include "lib/base/intern.h"

struct path {
    const uint32_t *ids;
    size_t depth;
};

/* Ids of paths are dense, in the order of first sight. */
static inline bool paths_add(struct string_set *paths, const uint32_t *ids, size_t depth, uint32_t *id,
                             struct err *err) {
    return string_set_add(paths, ids, depth * sizeof *ids, id, err);
}

static inline struct path paths_at(const struct string_set *paths, size_t id) {
    const struct string_entry *entry = &paths->items.at[id];
    return (struct path){(const uint32_t *)entry->text, entry->len / sizeof(uint32_t)};
}

/* Compares two ids, as qsort does. */
typedef int id_compare_fn(uint32_t a, uint32_t b, const void *context);

/* *order gets the ids below `count` in sorted order; the caller frees it. */
bool ids_sort(size_t count, id_compare_fn *compare, const void *context, uint32_t **order, struct err *err);
/* The inverse of an order: (*ranks)[id] is the id's place in it. The caller frees it. */
bool ids_rank(const uint32_t *order, size_t count, uint32_t **ranks, struct err *err);
/* Sorts paths from the root on, by the places of their ids in `id_order`, which ids_sort() made of `id_count` ids. */
bool paths_sort(const struct string_set *paths, const uint32_t *id_order, size_t id_count, uint32_t **order,
                struct err *err);
