#include "lib/analysis/paths.h"

#include "lib/base/stack_sort.h"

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

bool paths_sort(const struct string_set *paths, const uint32_t *id_order, size_t id_count, uint32_t **order,
                struct err *err) {
    size_t count = paths->items.len;
    SCOPED(free_scoped) uint32_t *ranks = calloc(id_count + 1, sizeof *ranks);
    SCOPED(free_scoped) struct stack_sort_item *items = calloc(count + 1, sizeof *items);
    if (!ranks || !items)
        return err_nomem(err);
    for (uint32_t place = 0; place < id_count; place++)
        ranks[id_order[place]] = place + 1;
    for (uint32_t id = 0; id < count; id++) {
        struct path path = paths_at(paths, id);
        items[id] = (struct stack_sort_item){.elements = path.ids, .depth = (uint32_t)path.depth, .id = id};
    }
    if (!stack_sort(items, count, &(struct stack_order){.ranks = ranks, .max_rank = (uint32_t)id_count}, err))
        return false;
    uint32_t *ids = calloc(count + 1, sizeof *ids);
    if (!ids)
        return err_nomem(err);
    for (size_t i = 0; i < count; i++)
        ids[i] = items[i].id;
    *order = ids;
    return true;
}
