#include "lib/memprof/contexts.h"

#include "lib/base/parallel.h"
#include "lib/base/radix_sort.h"
#include "lib/base/stack_sort.h"

#include <sys/param.h>

enum { LOW_PERCENTILE = 10, HIGH_PERCENTILE = 90 };
/* Five samples that are all cold leave a chance of 3% that half of the bytes are not. Large objects are nearly always
 * sampled, and then one is enough. */
enum { ENOUGH_SAMPLES = 5, ENOUGH_PERCENT_OF_OBJECTS = 90 };
/* What a stack adds to the tree, generously: growing would copy the tree, and unused room is never touched. */
enum { USUAL_NEW_FRAMES = 16 };
enum { PREFETCH_AHEAD = 8 };

/* Any large odd number. */
#define HASH_FACTOR UINT64_C(0xd1342543de82ef95)

/* What the first so many locations of a stack, from the root, come to. */
struct prefix {
    struct memprof_stack_id stack;
    uint32_t innermost; /* the last location that was not left out, or ID_NONE */
    uint64_t hash;
};

/* A distinct list of frames. Many locations have the same one, as the instances of a template often do. */
struct chain {
    uint32_t location; /* the first that has it */
    struct memprof_stack_id alone;
};

struct finder {
    const struct profile *profile;
    const struct frames *frames;
    struct memprof *memprof;
    struct contexts *contexts;
    VEC(struct chain) chains; /* by rank; the first is the empty one */
    uint32_t *ranks;          /* by location: that of its chain */
    /* The profile's stacks that count, and then each chain alone, whose ids go on from the profile's last. */
    VEC(struct stack_sort_item) order;
    struct stack previous;                       /* the stack that was added to the tree last */
    struct prefix prefixes[STACK_MAX_DEPTH + 1]; /* of that, by length */
    struct id_index index;                       /* of the contexts */
    VEC(struct keyed) shared;                    /* the stacks that share a context with others, by context */
};

static void finder_deinit(struct finder *finder) {
    vec_deinit(&finder->chains);
    free(finder->ranks);
    vec_deinit(&finder->order);
    id_index_deinit(&finder->index);
    vec_deinit(&finder->shared);
}

void contexts_deinit(struct contexts *contexts) {
    vec_deinit(&contexts->items);
    for (enum field field = 0; field < FIELD_COUNT; field++)
        free(contexts->sums[field]);
    vec_deinit(&contexts->chain_frames);
    free(contexts->undersampled);
    free(contexts->parts);
    free(contexts->locations);
    *contexts = (struct contexts){0};
}

/* Frames come innermost first. */
static bool add_chain_frame(struct finder *finder, struct context_location *location, struct memprof_frame frame,
                            const char *name, struct err *err) {
    struct memprof_frame_id id;
    frame.line_offset &= LINE_OFFSET_MASK;
    if (!memprof_add_frame(finder->memprof, &frame, &id, err) ||
        (*name && !memprof_borrow_name(finder->memprof, frame.guid, name, err)))
        return false;
    frame.inlined = false;
    location->hash += memprof_frame_hash(&frame).value * location->factor;
    location->factor *= HASH_FACTOR;
    location->count++;
    return vec_push(&finder->contexts->chain_frames, id) || err_nomem(err);
}

static bool add_location(struct finder *finder, const struct frames *frames, uint32_t id, struct err *err) {
    const struct location *from = &finder->profile->stacks.locations.at[id];
    struct context_location *location = &finder->contexts->locations[id];
    *location = (struct context_location){.first = (uint32_t)finder->contexts->chain_frames.len, .factor = 1};
    if (from->kind == LOCATION_FRAME)
        return add_chain_frame(finder, location,
                               (struct memprof_frame){from->address, from->line, from->column, from->inlined},
                               from->function, err);
    if (from->kind == LOCATION_MARK)
        return !*from->function || memprof_borrow_name(finder->memprof, from->address, from->function, err);
    if (from->kind == LOCATION_NAMED)
        return true;
    struct frame_chain chain = frames_at(frames, id);
    if (chain.frames[0].origin != FRAME_DWARF || frame_is_in_memprof_runtime(&chain.frames[0]))
        return true;
    for (const struct frame *frame = chain.frames; frame < chain.frames + chain.count; frame++)
        if (!add_chain_frame(finder, location,
                             (struct memprof_frame){frame->guid, frame->line_offset, frame->column, frame->inlined},
                             frame->function, err))
            return false;
    return true;
}

/* From the outermost frame on. */
static int compare_chains(const void *left, const void *right, void *context) {
    const struct finder *finder = context;
    const struct contexts *contexts = finder->contexts;
    const struct context_location *a = &contexts->locations[((const struct chain *)left)->location],
                                  *b = &contexts->locations[((const struct chain *)right)->location];
    for (uint32_t i = 1; i <= a->count && i <= b->count; i++) {
        uint32_t of_a = contexts->chain_frames.at[a->first + a->count - i].index,
                 of_b = contexts->chain_frames.at[b->first + b->count - i].index;
        if (of_a != of_b)
            return memprof_frame_compare(&finder->memprof->frames.at[of_a], &finder->memprof->frames.at[of_b]);
    }
    return (a->count > b->count) - (a->count < b->count);
}

static bool rank_chains(struct finder *finder, struct err *err) {
    size_t count = finder->profile->stacks.locations.len;
    SCOPED(string_set_deinit) struct string_set distinct = {0};
    SCOPED(free_scoped) uint32_t *firsts = calloc(count + 1, sizeof *firsts); /* by location: its chain's first */
    if (!firsts || !vec_push(&finder->chains, (struct chain){0}))
        return err_nomem(err);
    for (uint32_t id = 0, chain; id < count; id++) {
        const struct context_location *location = &finder->contexts->locations[id];
        firsts[id] = id;
        if (location->count == 0)
            continue;
        const struct memprof_frame_id *frames = finder->contexts->chain_frames.at + location->first;
        if (!string_set_add(&distinct, frames, location->count * sizeof *frames, &chain, err))
            return false;
        if (++chain == finder->chains.len && !vec_push(&finder->chains, (struct chain){.location = id}))
            return err_nomem(err);
        firsts[id] = finder->chains.at[chain].location;
    }
    qsort_r(finder->chains.at + 1, finder->chains.len - 1, sizeof *finder->chains.at, compare_chains, finder);
    for (uint32_t rank = 1; rank < finder->chains.len; rank++)
        finder->ranks[finder->chains.at[rank].location] = rank;
    for (uint32_t id = 0; id < count; id++)
        finder->ranks[id] = finder->ranks[firsts[id]];
    return true;
}

/* Goes on from the callers that the stack has in common with the previous one: first the same locations, and then
 * others with the same frames, which need no search in the tree either. */
static const struct prefix *add_stack(struct finder *finder, struct stack stack, struct err *err) {
    struct context_location *locations = finder->contexts->locations;
    struct stack previous = finder->previous;
    size_t done = 0, common = MIN(stack.depth, previous.depth);
    while (done < common && stack.locations[stack.depth - 1 - done] == previous.locations[previous.depth - 1 - done])
        done++;
    for (struct prefix prefix = finder->prefixes[done]; done < stack.depth; finder->prefixes[++done] = prefix) {
        uint32_t id = stack.locations[stack.depth - 1 - done];
        const struct context_location *location = &locations[id];
        if (done < common && finder->ranks[id] != finder->ranks[previous.locations[previous.depth - 1 - done]])
            common = done;
        if (location->count == 0)
            continue;
        if (prefix.innermost != ID_NONE)
            locations[prefix.innermost].used |= USED_AS_CALLER;
        struct memprof_stack_id longer = finder->prefixes[done + 1].stack;
        const struct memprof_frame_id *frames = finder->contexts->chain_frames.at + location->first;
        if (done >= common &&
            !memprof_extend_stack(finder->memprof, prefix.stack, frames, location->count, &longer, err))
            return NULL;
        prefix = (struct prefix){longer, id, (prefix.hash * location->factor) + location->hash};
    }
    finder->previous = stack;
    return &finder->prefixes[stack.depth];
}

/* Whether clang takes them for one context. If so, *a_leads says whether a's inline flags are the ones to keep: the
 * longer chain at the leaf names every function whose record holds either. */
static bool stacks_match(const struct memprof *memprof, struct memprof_stack_id a, struct memprof_stack_id b,
                         bool *a_leads) {
    bool decided = *a_leads = false;
    if (a.index != b.index && memprof->stacks.at[a.index].depth != memprof->stacks.at[b.index].depth)
        return false;
    for (; a.index != b.index; a = memprof_callers(memprof, a), b = memprof_callers(memprof, b)) {
        const struct memprof_frame *of_a = memprof_leaf(memprof, a), *of_b = memprof_leaf(memprof, b);
        if (!memprof_frames_match(of_a, of_b))
            return false;
        if (!decided && of_a->inlined != of_b->inlined) {
            decided = true;
            *a_leads = of_a->inlined;
        }
    }
    return true;
}

static bool join_context(struct finder *finder, struct context new, uint64_t hash, uint32_t *id, struct err *err) {
    struct contexts *contexts = finder->contexts;
    struct id_probe probe = id_index_probe(&finder->index, hash);
    while (id_index_next(&finder->index, &probe, id)) {
        bool leads;
        if (!stacks_match(finder->memprof, new.stack, contexts->items.at[*id].stack, &leads))
            continue;
        if (leads)
            contexts->items.at[*id] = new;
        return true;
    }
    *id = (uint32_t)contexts->items.len;
    return (vec_push(&contexts->items, new) && id_index_add(&finder->index, hash, *id)) || err_nomem(err);
}

static enum location_kind leaf_kind(const struct profile *profile, struct stack stack) {
    return stack.depth ? profile->stacks.locations.at[stack.locations[0]].kind : LOCATION_ADDRESS;
}

static bool is_stale(const struct frames *frames, struct stack stack) {
    for (size_t i = 0; frames && frames->calls && i < stack.depth; i++)
        if (frames->calls[stack.locations[i]].stale)
            return true;
    return false;
}

static bool list_stacks(struct finder *finder, struct err *err) {
    const struct profile *profile = finder->profile;
    const uint64_t *objects = profile->columns[FIELD_ALLOC_OBJECTS], *bytes = profile->columns[FIELD_ALLOC_BYTES];
    uint64_t *stale_bytes = &finder->contexts->bytes_other_versions;
    if (!vec_reserve(&finder->order, profile->rows + finder->chains.len))
        return err_nomem(err);
    for (uint32_t id = 0; id < profile->rows; id++) {
        struct stack stack = stack_table_stack(&profile->stacks, id);
        finder->contexts->parts[id].context = ID_NONE;
        /* An import may state a site without objects. Any other such stack lies outside the selection. */
        if (!(objects && objects[id]) && leaf_kind(profile, stack) != LOCATION_FRAME &&
            leaf_kind(profile, stack) != LOCATION_MARK)
            continue;
        if (is_stale(finder->frames, stack))
            *stale_bytes = add_saturating(*stale_bytes, bytes ? bytes[id] : 0);
        else
            finder->order.at[finder->order.len++] =
                (struct stack_sort_item){.elements = stack.locations, .depth = (uint32_t)stack.depth, .id = id};
    }
    for (uint32_t rank = 1; rank < finder->chains.len; rank++)
        finder->order.at[finder->order.len++] = (struct stack_sort_item){
            .elements = &finder->chains.at[rank].location, .depth = 1, .id = (uint32_t)profile->rows + rank};
    return true;
}

/* In two steps, as where a stack ends must itself be fetched first. gcc drops a call that only prefetches. */
__attribute__((always_inline)) static inline void prefetch_stacks(const struct finder *finder,
                                                                  const struct stack_sort_item *item) {
    const struct stack_table *table = &finder->profile->stacks;
    uint32_t later = item[2 * PREFETCH_AHEAD].id, sooner = item[PREFETCH_AHEAD].id;
    if (MAX(later, sooner) >= finder->profile->rows)
        return;
    __builtin_prefetch(&table->stack_ends.at[later]);
    __builtin_prefetch(&finder->contexts->parts[later]);
    struct stack stack = stack_table_stack(table, sooner);
    __builtin_prefetch(stack.locations);
    __builtin_prefetch(stack.locations + (stack.depth / 2));
    __builtin_prefetch(stack.locations + stack.depth);
}

/* An item's key becomes its context's hash and its stack in the tree, or 0 if it is no allocation. */
static bool add_to_tree(void *context, struct stack_sort_item *items, size_t count, struct err *err) {
    struct finder *finder = context;
    const struct profile *profile = finder->profile;
    for (struct stack_sort_item *item = items; item < items + count; item++) {
        if (items + count - item > 2 * PREFETCH_AHEAD)
            prefetch_stacks(finder, item);
        bool is_chain = item->id >= profile->rows;
        struct stack stack =
            is_chain ? (struct stack){item->elements, 1} : stack_table_stack(&profile->stacks, item->id);
        const struct prefix *whole = add_stack(finder, stack, err);
        if (!whole)
            return false;
        item->key = 0;
        if (is_chain) {
            finder->chains.at[item->id - profile->rows].alone = whole->stack;
        } else if (whole->innermost != ID_NONE) {
            finder->contexts->locations[whole->innermost].used |= USED_AS_LEAF;
            finder->contexts->parts[item->id] = (struct context_part){whole->stack, ID_NONE, whole->innermost};
            if (leaf_kind(profile, stack) != LOCATION_MARK)
                item->key = key_of_pair((uint32_t)hash_integer(whole->hash), whole->stack.index);
        }
    }
    return true;
}

/* Adds the stacks in the order that the tree is to have. Only that of imported frames among addresses can come out
 * wrong, which costs time and changes no result. */
static bool build_tree(struct finder *finder, struct err *err) {
    if (!rank_chains(finder, err) || !list_stacks(finder, err))
        return false;
    if (!vec_reserve(&finder->memprof->stacks, finder->order.len * USUAL_NEW_FRAMES))
        return err_nomem(err);
    const struct stack_order order = {finder->ranks, (uint32_t)finder->chains.len - 1, add_to_tree, finder};
    if (!stack_sort(finder->order.at, finder->order.len, &order, err))
        return false;
    for (size_t id = 0; id < finder->profile->stacks.locations.len; id++)
        finder->contexts->locations[id].alone = finder->chains.at[finder->ranks[id]].alone;
    return true;
}

static bool join_contexts(struct finder *finder, struct err *err) {
    if (!id_index_reserve(&finder->index, finder->order.len) ||
        !vec_reserve(&finder->contexts->items, finder->order.len))
        return err_nomem(err);
    for (size_t i = 0; i < finder->order.len; i++) {
        const struct stack_sort_item *item = &finder->order.at[i];
        if (i + PREFETCH_AHEAD < finder->order.len)
            id_index_prefetch(&finder->index, item[PREFETCH_AHEAD].key >> 32);
        if (i > 0 && item->key && item->key == item[-1].key)
            finder->contexts->parts[item->id].context = finder->contexts->parts[item[-1].id].context;
        else if (item->key && !join_context(finder, (struct context){{(uint32_t)item->key}, item->id}, item->key >> 32,
                                            &finder->contexts->parts[item->id].context, err))
            return false;
    }
    vec_deinit(&finder->order);
    id_index_deinit(&finder->index);
    return true;
}

/* A task is a field. What is left out is summed in one more entry. */
static bool sum_field(void *context, size_t worker, size_t task, struct err *err) {
    (void)worker;
    const struct finder *finder = context;
    const enum field field = (enum field)task;
    const uint64_t *column = finder->profile->columns[field];
    const struct context_part *parts = finder->contexts->parts;
    size_t count = finder->contexts->items.len;
    if (!(finder->profile->fields & FIELD_BIT(field)))
        return true;
    uint64_t *sums = finder->contexts->sums[field] = reallocarray(NULL, count + 1, sizeof *sums);
    if (!sums)
        return err_nomem(err);
    for (size_t i = 0; i <= count; i++)
        sums[i] = field_identity(field);
    for (size_t id = 0, rows = finder->profile->rows; id < rows; id++) {
        uint64_t *sum = &sums[MIN(parts[id].context, count)];
        *sum = field_combine(field, *sum, column[id]);
    }
    return true;
}

static bool sum_parts(struct finder *finder, struct err *err) {
    struct contexts *contexts = finder->contexts;
    const struct profile *profile = finder->profile;
    size_t count = contexts->items.len;
    if (!parallel_run(FIELD_COUNT, sum_field, finder, err))
        return false;
    contexts->bytes_total = profile_total(profile, FIELD_ALLOC_BYTES);
    contexts->bytes_left_out =
        contexts_measured(contexts, (uint32_t)count, FIELD_ALLOC_BYTES) - contexts->bytes_other_versions;
    return true;
}

static bool are_too_few(uint64_t samples, uint64_t objects) {
    return samples < ENOUGH_SAMPLES && 100.0 * (double)samples < ENOUGH_PERCENT_OF_OBJECTS * (double)objects;
}

/* A stack of MemProf's has no samples, as each of its objects was seen. */
static bool find_undersampled(struct contexts *contexts, const struct profile *profile, struct err *err) {
    const uint64_t *samples = profile->columns[FIELD_SAMPLES], *objects = profile->columns[FIELD_ALLOC_OBJECTS];
    size_t count = contexts->items.len;
    if (!samples || !objects)
        return true;
    SCOPED(free_scoped) uint64_t *seen = calloc(count + 1, sizeof *seen);
    if (!seen || !(contexts->undersampled = calloc(count + 1, sizeof *contexts->undersampled)))
        return err_nomem(err);
    for (size_t id = 0; id < profile->rows; id++) {
        uint64_t *sum = &seen[MIN(contexts->parts[id].context, count)];
        *sum = add_saturating(*sum, samples[id] ? samples[id] : objects[id]);
    }
    for (uint32_t i = 0; i < count; i++)
        contexts->undersampled[i] = are_too_few(seen[i], contexts->sums[FIELD_ALLOC_OBJECTS][i]);
    return true;
}

/* A part's total of a field, and what weighs it. */
struct part_mean {
    uint64_t total, objects, bytes;
};

static int compare_means(const void *a, const void *b) {
    const struct part_mean *left = a, *right = b;
    __uint128_t of_left = (__uint128_t)left->total * right->objects;
    __uint128_t of_right = (__uint128_t)right->total * left->objects;
    return (of_left > of_right) - (of_left < of_right);
}

/* The total that `objects` would have at the mean which that share of the sorted parts' bytes does not exceed. */
static __uint128_t total_at_percentile(const struct part_mean *parts, size_t count, unsigned percent, uint64_t objects,
                                       bool rounds_up) {
    __uint128_t all_bytes = 0;
    for (size_t i = 0; i < count; i++)
        all_bytes += parts[i].bytes;
    for (__uint128_t bytes = parts->bytes; bytes * 100 < all_bytes * percent; bytes += parts->bytes)
        parts++;
    return (((__uint128_t)parts->total * objects) + (rounds_up ? parts->objects - 1 : 0)) / parts->objects;
}

static void hold_mean(struct contexts *contexts, const struct profile *profile, enum field field,
                      const struct keyed *ids, size_t count, struct part_mean *parts) {
    for (size_t i = 0; i < count; i++)
        parts[i] = (struct part_mean){profile->columns[field][ids[i].value],
                                      profile->columns[FIELD_ALLOC_OBJECTS][ids[i].value],
                                      profile->columns[FIELD_ALLOC_BYTES][ids[i].value]};
    qsort(parts, count, sizeof *parts, compare_means);
    uint64_t *total = &contexts->sums[field][ids->key], objects = contexts->sums[FIELD_ALLOC_OBJECTS][ids->key];
    __uint128_t least = total_at_percentile(parts, count, LOW_PERCENTILE, objects, true);
    __uint128_t most = total_at_percentile(parts, count, HIGH_PERCENTILE, objects, false);
    *total = (uint64_t)MIN(*total < least ? least : MIN(*total, most), UINT64_MAX);
}

/* A context belongs to the range in which its first part lies. */
static bool hold_means(void *context, struct range range, struct err *err) {
    const struct finder *finder = context;
    const struct keyed *shared = finder->shared.at;
    SCOPED(vec_scoped) VEC(struct part_mean) parts = {0};
    for (size_t first = range.first, count; first < range.end; first += count) {
        count = keyed_run(shared + first, finder->shared.len - first);
        if (first > 0 && shared[first - 1].key == shared[first].key)
            continue;
        if (!vec_reserve(&parts, count))
            return err_nomem(err);
        for (size_t i = first + (2 * PREFETCH_AHEAD); i < MIN(first + count + (2 * PREFETCH_AHEAD), range.end); i++)
            FOR_EACH_FIELD (field, FIELDS_CLANG)
                __builtin_prefetch(&finder->profile->columns[field][shared[i].value]);
        hold_mean(finder->contexts, finder->profile, FIELD_LIFETIME_MS, shared + first, count, parts.at);
        hold_mean(finder->contexts, finder->profile, FIELD_LIFETIME_DENSITY, shared + first, count, parts.at);
    }
    return true;
}

/* clang goes by means over objects, in which many small hot objects would outweigh a few large cold ones. */
static bool weigh_by_bytes(struct finder *finder, struct err *err) {
    const struct profile *profile = finder->profile;
    const struct contexts *contexts = finder->contexts;
    if ((profile->fields & FIELDS_CLANG) != FIELDS_CLANG)
        return true;
    for (uint32_t id = 0; id < profile->rows; id++) {
        uint32_t context = contexts->parts[id].context;
        uint64_t objects = profile->columns[FIELD_ALLOC_OBJECTS][id];
        if (context != ID_NONE && objects && objects < contexts->sums[FIELD_ALLOC_OBJECTS][context] &&
            profile->columns[FIELD_ALLOC_BYTES][id] && !vec_push(&finder->shared, (struct keyed){context, id}))
            return err_nomem(err);
    }
    return radix_sort(finder->shared.at, finder->shared.len, err) &&
           parallel_ranges(finder->shared.len, hold_means, finder, err);
}

bool contexts_find(const struct profile *profile, const struct frames *frames, struct memprof *memprof,
                   struct contexts *out, struct err *err) {
    SCOPED(finder_deinit) struct finder finder = {.profile = profile,
                                                  .frames = frames,
                                                  .memprof = memprof,
                                                  .contexts = out,
                                                  .prefixes = {{.innermost = ID_NONE}}};
    out->parts = calloc(profile->rows + 1, sizeof *out->parts);
    out->locations = calloc(profile->stacks.locations.len + 1, sizeof *out->locations);
    finder.ranks = calloc(profile->stacks.locations.len + 1, sizeof *finder.ranks);
    if (!out->parts || !out->locations || !finder.ranks)
        return err_nomem(err);
    for (uint32_t id = 0; id < profile->stacks.locations.len; id++)
        if (!add_location(&finder, frames, id, err))
            return false;
    return build_tree(&finder, err) && join_contexts(&finder, err) && sum_parts(&finder, err) &&
           weigh_by_bytes(&finder, err) && find_undersampled(out, profile, err);
}

static enum hint classify_alone(const struct profile *profile, size_t id, const struct hint_thresholds *thresholds) {
    uint64_t objects = profile->columns[FIELD_ALLOC_OBJECTS][id];
    if (are_too_few(profile->columns[FIELD_SAMPLES][id], objects))
        return HINT_NOT_COLD;
    return hint_classify(thresholds, hint_averages_of(objects, profile->columns[FIELD_LIFETIME_MS][id],
                                                      profile->columns[FIELD_LIFETIME_DENSITY][id]));
}

bool memprof_classify_stacks(const struct profile *profile, const struct frames *frames,
                             const struct hint_thresholds *thresholds, uint8_t *hints, struct err *err) {
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    SCOPED(contexts_deinit) struct contexts contexts = {0};
    if (!contexts_find(profile, frames, &memprof, &contexts, err))
        return false;
    for (size_t id = 0; id < profile->rows; id++) {
        uint32_t context = contexts.parts[id].context;
        struct stack stack = stack_table_stack(&profile->stacks, id);
        bool is_sampled = profile->columns[FIELD_SAMPLES] && profile->columns[FIELD_SAMPLES][id];
        if (is_sampled && (!stack.depth || !contexts.locations[stack.locations[0]].count))
            hints[id] = classify_alone(profile, id, thresholds);
        else if (context != ID_NONE)
            hints[id] = hint_classify(thresholds, contexts_averages(&contexts, context));
        else
            hints[id] = HINT_NOT_COLD;
    }
    return true;
}
