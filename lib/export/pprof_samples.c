#include "lib/export/pprof_samples.h"

#include "lib/base/cancel.h"

struct sampler {
    struct pprof_samples *samples;
    struct view *view;
    uint32_t *recent; /* by frame id: 1 + the location that last began with it, which nearly always does again */
    VEC(uint32_t) path;
};

static void sampler_deinit(struct sampler *sampler) {
    free(sampler->recent);
    vec_deinit(&sampler->path);
}

static bool add_location(struct sampler *sampler, const uint32_t *frames, size_t count, uint32_t *id, struct err *err) {
    struct string_set *locations = &sampler->samples->locations;
    uint32_t *recent = &sampler->recent[frames[0]];
    struct path known = *recent ? paths_at(locations, *recent - 1) : (struct path){0};
    bool is_known = known.depth == count;
    for (size_t i = 1; is_known && i < count; i++)
        is_known = known.ids[i] == frames[i];
    if (!is_known) {
        if (!paths_add(locations, frames, count, id, err))
            return false;
        *recent = *id + 1;
    }
    *id = *recent - 1;
    return true;
}

static bool add_stack(struct sampler *sampler, struct view_stack stack, const struct pprof_values *values,
                      struct err *err) {
    struct pprof_samples *samples = sampler->samples;
    size_t depth = 0;
    if (!vec_reserve(&sampler->path, stack.depth))
        return err_nomem(err);
    for (size_t start = 0, end = 1; end <= stack.depth; end++) {
        if (end < stack.depth && sampler->view->frames.at[stack.frames[end - 1]].symbol->inlined)
            continue;
        if (!add_location(sampler, stack.frames + start, end - start, &sampler->path.at[depth++], err))
            return false;
        start = end;
    }
    uint32_t id;
    if (!paths_add(&samples->stacks, sampler->path.at, depth, &id, err))
        return false;
    if (id == samples->values.len && !vec_push(&samples->values, (struct pprof_values){{0}}))
        return err_nomem(err);
    uint64_t *sums = samples->values.at[id].of_type;
    for (size_t type = 0; type < PPROF_MAX_TYPES; type++)
        sums[type] = add_saturating(sums[type], values->of_type[type]);
    return true;
}

static uint64_t frame_hash(const struct view *view, uint32_t frame) {
    uint32_t location = view->frames.at[frame].location;
    return location == ID_NONE ? 0 : view->table->location_hashes.at[location];
}

/* No two of a table's locations share a hash, and the frames of one have ids in the order of its chain. */
static int compare_locations(uint32_t a_id, uint32_t b_id, const void *context) {
    const struct sampler *sampler = context;
    struct path a = paths_at(&sampler->samples->locations, a_id), b = paths_at(&sampler->samples->locations, b_id);
    for (size_t i = 0; i < a.depth && i < b.depth; i++) {
        uint64_t a_hash = frame_hash(sampler->view, a.ids[i]), b_hash = frame_hash(sampler->view, b.ids[i]);
        if (a_hash != b_hash)
            return a_hash < b_hash ? -1 : 1;
        if (a.ids[i] != b.ids[i])
            return a.ids[i] < b.ids[i] ? -1 : 1;
    }
    return (a.depth > b.depth) - (a.depth < b.depth);
}

bool pprof_samples_init(struct pprof_samples *out, struct view *view,
                        const uint64_t *const columns[static PPROF_MAX_TYPES], const atomic_bool *cancelled,
                        struct err *err) {
    SCOPED(sampler_deinit) struct sampler sampler = {.samples = out, .view = view};
    sampler.recent = calloc(view->frames.len, sizeof *sampler.recent);
    size_t count = stack_table_count(view->table);
    if (!sampler.recent || !vec_reserve(&out->values, count) || !id_index_reserve(&out->stacks.index, count))
        return err_nomem(err);
    for (size_t id = 0; id < count; id++) {
        struct pprof_values values;
        uint64_t any = 0;
        for (size_t type = 0; type < PPROF_MAX_TYPES; type++)
            any |= values.of_type[type] = columns[type] ? columns[type][id] : 0;
        struct view_stack stack = any ? view_stack(view, id) : (struct view_stack){0};
        if (!not_cancelled(cancelled, err) || (stack.depth && !add_stack(&sampler, stack, &values, err)))
            return false;
    }
    size_t locations = out->locations.items.len;
    return ids_sort(locations, compare_locations, &sampler, &out->location_order, err) &&
           ids_rank(out->location_order, locations, &out->location_ranks, err) &&
           paths_sort(&out->stacks, out->location_order, locations, &out->stack_order, err);
}

void pprof_samples_deinit(struct pprof_samples *samples) {
    string_set_deinit(&samples->locations);
    free(samples->location_order);
    free(samples->location_ranks);
    string_set_deinit(&samples->stacks);
    free(samples->stack_order);
    vec_deinit(&samples->values);
}
