/* The canonical order. Callers come before their callees in the array of stacks, so one pass backwards sums over
 * subtrees and one pass forwards hands positions down; only the stacks with siblings need sorting. */
#include "lib/base/pages.h"
#include "lib/base/radix_sort.h"
#include "lib/memprof/memprof.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

struct frame_use {
    struct memprof_frame frame;
    uint64_t stacks;
    uint32_t old_id;
};

static int compare_frame_uses(const void *left, const void *right) {
    const struct frame_use *a = left, *b = right;
    int order = ORDER(b->stacks, a->stacks);
    return order ? order : memprof_frame_compare(&a->frame, &b->frame);
}

/* By frame id, and without any uses yet. NULL if memory is short. */
static struct frame_use *list_frames(const struct memprof *memprof) {
    struct frame_use *uses = calloc(memprof->frames.len + 1, sizeof *uses);
    for (uint32_t i = 0; uses && i < memprof->frames.len; i++)
        uses[i] = (struct frame_use){.frame = memprof->frames.at[i], .old_id = i};
    return uses;
}

/* Sorts the list, and gives each frame's place in it. NULL if memory is short. */
static uint32_t *rank_frames(struct frame_use *uses, size_t count) {
    uint32_t *ranks = calloc(count + 1, sizeof *ranks);
    qsort(uses, count, sizeof *uses, compare_frame_uses);
    for (uint32_t i = 0; ranks && i < count; i++)
        ranks[uses[i].old_id] = i;
    return ranks;
}

static void renumber_sites(struct memprof *memprof, const uint32_t *new_ids) {
    for (size_t i = 0; i < memprof->allocs.len; i++)
        memprof->allocs.at[i].stack.index = new_ids[memprof->allocs.at[i].stack.index];
    for (size_t i = 0; i < memprof->calls.len; i++)
        memprof->calls.at[i].stack.index = new_ids[memprof->calls.at[i].stack.index];
}

/* Each stack's distance from its callers in depth-first order: 1, and the subtrees of the siblings before it. */
static bool find_distances(const struct memprof *memprof, uint32_t *distances, struct err *err) {
    SCOPED(free_scoped) struct frame_use *by_content = list_frames(memprof);
    SCOPED(free_scoped) uint32_t *ranks = by_content ? rank_frames(by_content, memprof->frames.len) : NULL;
    SCOPED(free_scoped) uint32_t *sizes = calloc(memprof->stacks.len, sizeof *sizes);
    SCOPED(vec_scoped) VEC(struct keyed) siblings = {0};
    if (!ranks || !sizes)
        return err_nomem(err);
    for (size_t i = memprof->stacks.len; --i > 0;)
        sizes[memprof->stacks.at[i].callers.index] += ++sizes[i];
    sizes[0]++;
    for (uint32_t i = 1; i < memprof->stacks.len; i++) {
        const struct memprof_stack *stack = &memprof->stacks.at[i];
        distances[i] = 1;
        if (sizes[stack->callers.index] != sizes[i] + 1 &&
            !vec_push(&siblings, (struct keyed){key_of_pair(stack->callers.index, ranks[stack->leaf.index]), i}))
            return err_nomem(err);
    }
    if (!radix_sort(siblings.at, siblings.len, err))
        return false;
    for (size_t i = 1; i < siblings.len; i++) {
        struct keyed before = siblings.at[i - 1];
        if (siblings.at[i].key >> 32 == before.key >> 32)
            distances[siblings.at[i].value] = distances[before.value] + sizes[before.value];
    }
    return true;
}

static bool put_stacks_in_order(struct memprof *memprof, struct err *err) {
    size_t count = memprof->stacks.len;
    SCOPED(free_scoped) uint32_t *places = calloc(count, sizeof *places);
    if (!(places || err_nomem(err)) || !find_distances(memprof, places, err))
        return false;
    struct memprof_stack *moved = calloc(count, sizeof *moved);
    if (!moved)
        return err_nomem(err);
    for (size_t i = 1; i < count; i++) {
        struct memprof_stack stack = memprof->stacks.at[i];
        stack.callers.index = places[stack.callers.index];
        moved[places[i] += stack.callers.index] = stack;
    }
    vec_deinit(&memprof->stacks);
    memprof->stacks = (typeof(memprof->stacks)){.at = moved, .len = count, .cap = count};
    renumber_sites(memprof, places);
    return true;
}

/* held[stack] becomes the number of the sites' distinct stacks in its subtree. */
static void count_uses(const struct memprof *memprof, uint32_t *held, struct frame_use *uses) {
    for (size_t i = 0; i < memprof->allocs.len; i++)
        held[memprof->allocs.at[i].stack.index] = 1;
    for (size_t i = 0; i < memprof->calls.len; i++)
        held[memprof->calls.at[i].stack.index] = 1;
    for (size_t i = memprof->stacks.len; --i > 0;) {
        const struct memprof_stack *stack = &memprof->stacks.at[i];
        uses[stack->leaf.index].stacks += held[i];
        held[stack->callers.index] += held[i];
    }
}

/* Sorts the frames, and closes up the frames and stacks that sites use. */
static bool keep_used(struct memprof *memprof, struct err *err) {
    SCOPED(free_scoped) struct frame_use *uses = list_frames(memprof);
    SCOPED(free_scoped) uint32_t *ids =
        pages_for_table(memprof->stacks.len, sizeof *ids); /* counts, until they are known */
    if (!uses || !ids)
        return err_nomem(err);
    count_uses(memprof, ids, uses);
    SCOPED(free_scoped) uint32_t *frame_ids = rank_frames(uses, memprof->frames.len);
    if (!frame_ids)
        return err_nomem(err);
    uint32_t kept = 0;
    for (; kept < memprof->frames.len && uses[kept].stacks > 0; kept++)
        memprof->frames.at[kept] = uses[kept].frame;
    memprof->frames.len = kept;

    kept = 1;
    ids[0] = 0;
    for (size_t i = 1; i < memprof->stacks.len; i++) {
        struct memprof_stack stack = memprof->stacks.at[i];
        if (ids[i])
            memprof->stacks.at[ids[i] = kept++] =
                (struct memprof_stack){{frame_ids[stack.leaf.index]}, {ids[stack.callers.index]}, stack.depth};
    }
    memprof->stacks.len = kept;
    renumber_sites(memprof, ids);
    return true;
}

static bool sort_tree(struct memprof *memprof, struct err *err) {
    if (memprof->stacks.len == 0 && !vec_push(&memprof->stacks, (struct memprof_stack){0}))
        return err_nomem(err);
    return (memprof->last_path.len || put_stacks_in_order(memprof, err)) && keep_used(memprof, err);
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

static bool alloc_sites_ascend(const struct memprof *memprof) {
    const struct memprof_alloc_site *sites = memprof->allocs.at;
    for (size_t i = 1; i < memprof->allocs.len; i++)
        if (key_of_pair(sites[i - 1].record, sites[i - 1].stack.index) >=
            key_of_pair(sites[i].record, sites[i].stack.index))
            return false;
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
    if (!sort_tree(memprof, err) || !sort_records(memprof, err) ||
        !(alloc_sites_ascend(memprof) || sort_alloc_sites(memprof, err)))
        return false;
    sort_call_sites(memprof);
    return memprof_reindex(memprof, err);
}
