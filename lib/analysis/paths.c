#include "lib/analysis/paths.h"

struct id_order {
    id_compare_fn *compare;
    const void *context;
};

static int compare_ids(const void *a, const void *b, void *context) {
    const struct id_order *order = context;
    return order->compare(*(const uint32_t *)a, *(const uint32_t *)b, order->context);
}

bool ids_sort(size_t count, id_compare_fn *compare, const void *context, uint32_t **order, struct err *err) {
    uint32_t *ids = calloc(count + 1, sizeof *ids);
    if (!ids)
        return err_nomem(err);
    for (uint32_t id = 0; id < count; id++)
        ids[id] = id;
    qsort_r(ids, count, sizeof *ids, compare_ids, &(struct id_order){compare, context});
    *order = ids;
    return true;
}

bool ids_rank(const uint32_t *order, size_t count, uint32_t **ranks, struct err *err) {
    uint32_t *places = calloc(count + 1, sizeof *places);
    if (!places)
        return err_nomem(err);
    for (uint32_t place = 0; place < count; place++)
        places[order[place]] = place;
    *ranks = places;
    return true;
}

struct ranked_paths {
    const struct string_set *paths;
    const uint32_t *ranks;
};

static int compare_paths(uint32_t a_id, uint32_t b_id, const void *context) {
    const struct ranked_paths *ranked = context;
    struct path a = paths_at(ranked->paths, a_id), b = paths_at(ranked->paths, b_id);
    for (; a.depth && b.depth; a.depth--, b.depth--)
        if (a.ids[a.depth - 1] != b.ids[b.depth - 1])
            return ranked->ranks[a.ids[a.depth - 1]] < ranked->ranks[b.ids[b.depth - 1]] ? -1 : 1;
    return (a.depth > 0) - (b.depth > 0);
}

bool paths_sort(const struct string_set *paths, const uint32_t *ranks, uint32_t **order, struct err *err) {
    return ids_sort(paths->items.len, compare_paths, &(struct ranked_paths){paths, ranks}, order, err);
}
