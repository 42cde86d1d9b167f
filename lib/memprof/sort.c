/* The canonical order. Callers come before their callees in the array of stacks, so one pass backwards sums over
 * subtrees and one pass forwards hands positions down; only the stacks with siblings need sorting. */
#include "lib/base/parallel.h"
#include "lib/base/radix_sort.h"
#include "lib/memprof/memprof.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

struct frame_use {
    struct memprof_frame frame;
    uint64_t stacks;
    uint32_t old_id;
};

/* All by old id. */
struct sorter {
    struct memprof *memprof;
    struct memprof_stack *moved; /* by new id */
    struct frame_use *frame_uses;
    uint32_t *frame_ids;
    uint32_t *sizes;  /* of each stack's subtree, counting only what sites use */
    uint32_t *places; /* first the sites' stacks in the subtree, then the distance from the callers, then the new id */
};

static void sorter_deinit(struct sorter *sorter) {
    free(sorter->frame_uses);
    free(sorter->frame_ids);
    free(sorter->sizes);
    free(sorter->places);
    free(sorter->moved);
}

static void count_uses(const struct memprof *memprof, struct sorter *sorter) {
    for (uint32_t i = 0; i < memprof->frames.len; i++)
        sorter->frame_uses[i] = (struct frame_use){.frame = memprof->frames.at[i], .old_id = i};
    for (size_t i = 0; i < memprof->allocs.len; i++)
        sorter->places[memprof->allocs.at[i].stack.index] = 1;
    for (size_t i = 0; i < memprof->calls.len; i++)
        sorter->places[memprof->calls.at[i].stack.index] = 1;
    for (size_t i = memprof->stacks.len; --i > 0;) {
        const struct memprof_stack *stack = &memprof->stacks.at[i];
        if (!sorter->places[i])
            continue;
        sorter->frame_uses[stack->leaf.index].stacks += sorter->places[i];
        sorter->places[stack->callers.index] += sorter->places[i];
        sorter->sizes[stack->callers.index] += ++sorter->sizes[i];
    }
    sorter->sizes[0]++;
}

static int compare_frame_uses(const void *left, const void *right) {
    const struct frame_use *a = left, *b = right;
    int order = ORDER(b->stacks, a->stacks);
    order = order ? order : ORDER(a->frame.guid, b->frame.guid);
    order = order ? order : ORDER(a->frame.line_offset, b->frame.line_offset);
    order = order ? order : ORDER(a->frame.column, b->frame.column);
    return order ? order : ORDER(a->frame.inlined, b->frame.inlined);
}

static void sort_frames(struct memprof *memprof, struct sorter *sorter) {
    qsort(sorter->frame_uses, memprof->frames.len, sizeof *sorter->frame_uses, compare_frame_uses);
    uint32_t used = 0;
    for (; used < memprof->frames.len && sorter->frame_uses[used].stacks > 0; used++) {
        memprof->frames.at[used] = sorter->frame_uses[used].frame;
        sorter->frame_ids[sorter->frame_uses[used].old_id] = used;
    }
    memprof->frames.len = used;
}

static bool place_after_siblings(const struct memprof *memprof, struct sorter *sorter, struct err *err) {
    SCOPED(vec_scoped) VEC(struct keyed) siblings = {0};
    for (uint32_t i = 1; i < memprof->stacks.len; i++) {
        const struct memprof_stack *stack = &memprof->stacks.at[i];
        sorter->places[i] = 1;
        if (sorter->sizes[i] && sorter->sizes[stack->callers.index] != sorter->sizes[i] + 1 &&
            !vec_push(&siblings,
                      (struct keyed){key_of_pair(stack->callers.index, sorter->frame_ids[stack->leaf.index]), i}))
            return err_nomem(err);
    }
    if (!radix_sort(siblings.at, siblings.len, err))
        return false;
    for (size_t i = 1; i < siblings.len; i++) {
        struct keyed before = siblings.at[i - 1];
        if (siblings.at[i].key >> 32 == before.key >> 32)
            sorter->places[siblings.at[i].value] = sorter->places[before.value] + sorter->sizes[before.value];
    }
    return true;
}

static bool copy_stacks(void *context, struct range range, struct err *err) {
    (void)err;
    const struct sorter *sorter = context;
    for (size_t i = range.first; i < range.end; i++) {
        const struct memprof_stack *stack = &sorter->memprof->stacks.at[i];
        if (i > 0 && sorter->sizes[i])
            sorter->moved[sorter->places[i]] = (struct memprof_stack){
                {sorter->frame_ids[stack->leaf.index]}, {sorter->places[stack->callers.index]}, stack->depth};
    }
    return true;
}

static bool move_stacks(struct memprof *memprof, struct sorter *sorter, struct err *err) {
    size_t kept = sorter->sizes[0];
    sorter->moved = calloc(kept, sizeof *sorter->moved);
    if (!sorter->moved)
        return err_nomem(err);
    sorter->places[0] = 0;
    for (size_t i = 1; i < memprof->stacks.len; i++)
        sorter->places[i] += sorter->places[memprof->stacks.at[i].callers.index];
    if (!parallel_ranges(memprof->stacks.len, copy_stacks, sorter, err))
        return false;
    vec_deinit(&memprof->stacks);
    memprof->stacks = (typeof(memprof->stacks)){.at = sorter->moved, .len = kept, .cap = kept};
    sorter->moved = NULL;
    for (size_t i = 0; i < memprof->allocs.len; i++)
        memprof->allocs.at[i].stack.index = sorter->places[memprof->allocs.at[i].stack.index];
    for (size_t i = 0; i < memprof->calls.len; i++)
        memprof->calls.at[i].stack.index = sorter->places[memprof->calls.at[i].stack.index];
    return true;
}

static bool sort_tree(struct memprof *memprof, struct err *err) {
    if (memprof->stacks.len == 0 && !vec_push(&memprof->stacks, (struct memprof_stack){0}))
        return err_nomem(err);
    SCOPED(sorter_deinit) struct sorter sorter = {
        .memprof = memprof,
        .frame_uses = calloc(memprof->frames.len + 1, sizeof *sorter.frame_uses),
        .frame_ids = calloc(memprof->frames.len + 1, sizeof *sorter.frame_ids),
        .sizes = calloc(memprof->stacks.len, sizeof *sorter.sizes),
        .places = calloc(memprof->stacks.len, sizeof *sorter.places),
    };
    if (!sorter.frame_uses || !sorter.frame_ids || !sorter.sizes || !sorter.places)
        return err_nomem(err);
    count_uses(memprof, &sorter);
    sort_frames(memprof, &sorter);
    return place_after_siblings(memprof, &sorter, err) && move_stacks(memprof, &sorter, err);
}

static bool sort_records(struct memprof *memprof, struct err *err) {
    size_t count = memprof->records.len;
    SCOPED(free_scoped) struct keyed *order = calloc(count + 1, sizeof *order);
    SCOPED(free_scoped) uint32_t *new_ids = calloc(count + 1, sizeof *new_ids);
    if (!order || !new_ids)
        return err_nomem(err);
    for (uint32_t i = 0; i < count; i++)
        order[i] = (struct keyed){memprof->records.at[i].guid, i};
    if (!radix_sort(order, count, err))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        memprof->records.at[i] = (struct memprof_record){.guid = order[i].key};
        new_ids[order[i].value] = i;
    }
    for (size_t i = 0; i < memprof->allocs.len; i++) {
        memprof->allocs.at[i].record = new_ids[memprof->allocs.at[i].record];
        memprof->records.at[memprof->allocs.at[i].record].alloc_count++;
    }
    for (size_t i = 0; i < memprof->calls.len; i++) {
        memprof->calls.at[i].record = new_ids[memprof->calls.at[i].record];
        memprof->records.at[memprof->calls.at[i].record].call_count++;
    }
    for (size_t i = 1; i < count; i++) {
        const struct memprof_record *before = &memprof->records.at[i - 1];
        memprof->records.at[i].first_alloc = before->first_alloc + before->alloc_count;
        memprof->records.at[i].first_call = before->first_call + before->call_count;
    }
    return true;
}

static int compare_infos(const void *left, const void *right, void *memprof) {
    const struct memprof_alloc_site *a = left, *b = right;
    return memprof_info_compare(memprof, a->info, b->info);
}

static bool sort_alloc_sites(struct memprof *memprof, struct err *err) {
    struct memprof_alloc_site *sites = memprof->allocs.at;
    size_t count = memprof->allocs.len;
    SCOPED(free_scoped) struct keyed *order = calloc(count + 1, sizeof *order);
    if (!order)
        return err_nomem(err);
    for (size_t i = 0; i < count; i++)
        order[i] = (struct keyed){key_of_pair(sites[i].record, sites[i].stack.index), sites[i].info.index};
    if (!radix_sort(order, count, err))
        return false;
    for (size_t i = 0, run = 0; i < count; i++) {
        sites[i] =
            (struct memprof_alloc_site){(uint32_t)(order[i].key >> 32), {(uint32_t)order[i].key}, {order[i].value}};
        if (i + 1 < count && order[i + 1].key == order[i].key)
            continue;
        if (i > run)
            qsort_r(sites + run, i + 1 - run, sizeof *sites, compare_infos, memprof);
        run = i + 1;
    }
    return true;
}

static int compare_guids(const void *left, const void *right) {
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int compare_call_sites(const void *left, const void *right, void *context) {
    const struct memprof_call_site *a = left, *b = right;
    const uint64_t *callees = context;
    int order = ORDER(key_of_pair(a->record, a->stack.index), key_of_pair(b->record, b->stack.index));
    order = order ? order : ORDER(a->callee_count, b->callee_count);
    for (uint32_t i = 0; !order && i < a->callee_count; i++)
        order = ORDER(callees[a->first_callee + i], callees[b->first_callee + i]);
    return order;
}

static void sort_call_sites(struct memprof *memprof) {
    for (size_t i = 0; i < memprof->calls.len; i++) {
        const struct memprof_call_site *site = &memprof->calls.at[i];
        if (site->callee_count > 1)
            qsort(memprof->callees.at + site->first_callee, site->callee_count, sizeof(uint64_t), compare_guids);
    }
    if (memprof->calls.len > 1)
        qsort_r(memprof->calls.at, memprof->calls.len, sizeof *memprof->calls.at, compare_call_sites,
                memprof->callees.at);
}

bool memprof_sort(struct memprof *memprof, struct err *err) {
    if (!sort_tree(memprof, err) || !sort_records(memprof, err) || !sort_alloc_sites(memprof, err))
        return false;
    sort_call_sites(memprof);
    return memprof_reindex(memprof, err);
}
