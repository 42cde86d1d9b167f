#include "lib/memprof/subset.h"

/* A stack's callers mostly have the ids just before its own, so one entry of the map serves a run of ids. */
enum { RUN_IDS = 16 };

struct subset_run {
    struct memprof_stack_id new_ids[RUN_IDS]; /* the root's where the subset lacks the stack */
};

/* Both sets hand out dense ids in the order of first sight: positions in the subset's frames, and in `runs`. */
struct copier {
    const struct memprof *whole;
    struct memprof *subset;
    struct key_set frames, run_numbers;
    VEC(struct subset_run) runs;
    VEC(struct memprof_frame_id) path; /* the frames that one site adds, leaf first */
    VEC(size_t) slots;                 /* where in `runs` their stacks' ids go */
};

static void copier_deinit(struct copier *copier) {
    key_set_deinit(&copier->frames);
    key_set_deinit(&copier->run_numbers);
    vec_deinit(&copier->runs);
    vec_deinit(&copier->path);
    vec_deinit(&copier->slots);
}

static bool copy_frame(struct copier *copier, struct memprof_frame_id old, struct memprof_frame_id *id,
                       struct err *err) {
    return key_set_add(&copier->frames, old.index, &id->index, err) &&
           (id->index < copier->subset->frames.len ||
            memprof_add_frame(copier->subset, &copier->whole->frames.at[old.index], id, err));
}

static struct memprof_stack_id *new_id_at(const struct copier *copier, size_t slot) {
    return &copier->runs.at[slot / RUN_IDS].new_ids[slot % RUN_IDS];
}

static bool find_slot(struct copier *copier, struct memprof_stack_id old, size_t *slot, struct err *err) {
    uint32_t run;
    if (!key_set_add(&copier->run_numbers, old.index / RUN_IDS, &run, err))
        return false;
    *slot = ((size_t)run * RUN_IDS) + (old.index % RUN_IDS);
    return run < copier->runs.len || vec_push(&copier->runs, (struct subset_run){0}) || err_nomem(err);
}

/* Walks towards the root only as far as callers that the subset has already. */
static bool copy_stack(struct copier *copier, struct memprof_stack_id old, struct memprof_stack_id *id,
                       struct err *err) {
    struct memprof_stack_id callers = MEMPROF_NO_CALLERS;
    copier->path.len = copier->slots.len = 0;
    for (; old.index; old = memprof_callers(copier->whole, old)) {
        struct memprof_frame_id frame;
        size_t slot;
        if (!find_slot(copier, old, &slot, err))
            return false;
        if ((callers = *new_id_at(copier, slot)).index)
            break;
        if (!copy_frame(copier, copier->whole->stacks.at[old.index].leaf, &frame, err))
            return false;
        if (!vec_push(&copier->slots, slot) || !vec_push(&copier->path, frame))
            return err_nomem(err);
    }
    if (!memprof_extend_stack(copier->subset, callers, copier->path.at, copier->path.len, id, err))
        return false;
    for (uint32_t i = 0; i < copier->slots.len; i++)
        new_id_at(copier, copier->slots.at[i])->index = id->index - i;
    return true;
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
    out->schema = whole->schema;
    for (size_t i = 0; i < count; i++) {
        uint32_t record = memprof_find_record(whole, guids[i]);
        if (record != ID_NONE && !copy_record(&copier, &whole->records.at[record], err))
            return false;
    }
    return memprof_sort(out, err);
}
