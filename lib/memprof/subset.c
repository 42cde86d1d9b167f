#include "lib/memprof/subset.h"

/* Each set hands out ids in the order of first sight, as the subset's arrays do, so an id in it is the new id. */
struct copier {
    const struct memprof *whole;
    struct memprof *subset;
    struct key_set frames, stacks;
    VEC(uint32_t) missing; /* the whole's ids of the stacks that one site adds, leaf first */
    VEC(struct memprof_frame_id) path;
};

static void copier_deinit(struct copier *copier) {
    key_set_deinit(&copier->frames);
    key_set_deinit(&copier->stacks);
    vec_deinit(&copier->missing);
    vec_deinit(&copier->path);
}

static bool copy_frame(struct copier *copier, struct memprof_frame_id old, struct memprof_frame_id *id,
                       struct err *err) {
    return key_set_add(&copier->frames, old.index, &id->index, err) &&
           (id->index < copier->subset->frames.len ||
            memprof_add_frame(copier->subset, &copier->whole->frames.at[old.index], id, err));
}

/* Walks towards the root only as far as callers that the subset has already. */
static bool copy_stack(struct copier *copier, struct memprof_stack_id old, struct memprof_stack_id *id,
                       struct err *err) {
    struct memprof_stack_id callers;
    copier->missing.len = copier->path.len = 0;
    for (; (callers.index = key_set_find(&copier->stacks, old.index)) == ID_NONE;
         old = memprof_callers(copier->whole, old)) {
        struct memprof_frame_id frame;
        if (!copy_frame(copier, copier->whole->stacks.at[old.index].leaf, &frame, err))
            return false;
        if (!vec_push(&copier->missing, old.index) || !vec_push(&copier->path, frame))
            return err_nomem(err);
    }
    for (uint32_t new_id; copier->missing.len > 0;)
        if (!key_set_add(&copier->stacks, copier->missing.at[--copier->missing.len], &new_id, err))
            return false;
    return memprof_extend_stack(copier->subset, callers, copier->path.at, copier->path.len, id, err);
}

static bool copy_record(struct copier *copier, const struct memprof_record *from, struct err *err) {
    const struct memprof *whole = copier->whole;
    struct memprof_stack_id stack;
    uint32_t record;
    if (!memprof_add_record(copier->subset, from->guid, &record, err))
        return false;
    for (uint32_t i = 0; i < from->alloc_count; i++) {
        const struct memprof_alloc_site *site = &whole->allocs.at[from->first_alloc + i];
        struct memprof_info values = memprof_info(whole, site->info);
        struct memprof_info_id info;
        if (!copy_stack(copier, site->stack, &stack, err) ||
            !memprof_add_info(copier->subset, whole->schema, &values, &info, err) ||
            !memprof_add_alloc_site(copier->subset, record, stack, info, err))
            return false;
    }
    for (uint32_t i = 0; i < from->call_count; i++) {
        const struct memprof_call_site *site = &whole->calls.at[from->first_call + i];
        const uint64_t *callees = site->callee_count ? whole->callees.at + site->first_callee : NULL;
        if (!copy_stack(copier, site->stack, &stack, err) ||
            !memprof_add_call_site(copier->subset, record, stack, callees, site->callee_count, err))
            return false;
    }
    return true;
}

bool memprof_subset(const struct memprof *whole, const uint64_t *guids, size_t count, struct memprof *out,
                    struct err *err) {
    SCOPED(copier_deinit) struct copier copier = {.whole = whole, .subset = out};
    uint32_t root;
    out->schema = whole->schema;
    if (!key_set_add(&copier.stacks, MEMPROF_NO_CALLERS.index, &root, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        uint32_t record = memprof_find_record(whole, guids[i]);
        if (record != ID_NONE && !copy_record(&copier, &whole->records.at[record], err))
            return false;
    }
    return memprof_sort(out, err);
}
