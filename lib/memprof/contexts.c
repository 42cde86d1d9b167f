#include "lib/memprof/contexts.h"

#include "lib/base/file.h"
#include "lib/memprof/from_profile.h"

enum { LINE_OFFSET_MASK = 0xffff };

/* Any large odd number. */
#define HASH_FACTOR UINT64_C(0xd1342543de82ef95)

struct finder {
    const struct profile *profile;
    struct memprof *memprof;
    struct contexts *contexts;
    struct id_index index; /* of the contexts */
    VEC(struct memprof_frame_id) path;
};

static void finder_deinit(struct finder *finder) {
    id_index_deinit(&finder->index);
    vec_deinit(&finder->path);
}

void contexts_deinit(struct contexts *contexts) {
    vec_deinit(&contexts->heads);
    vec_deinit(&contexts->chain_frames);
    free(contexts->parts);
    free(contexts->locations);
    *contexts = (struct contexts){0};
}

static bool is_in_runtime(const struct frame *frame) {
    static const char *const files[] = {"memprof_malloc_linux.cpp", "memprof_interceptors.cpp",
                                        "memprof_new_delete.cpp"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (strcmp(path_base(frame->file), files[i]) == 0)
            return true;
    return false;
}

/* Frames come innermost first. */
static bool add_chain_frame(struct finder *finder, struct context_location *location, struct memprof_frame frame,
                            const char *name, struct err *err) {
    struct memprof_frame_id id;
    frame.line_offset &= LINE_OFFSET_MASK;
    if (!memprof_add_frame(finder->memprof, &frame, &id, err) ||
        (*name && !memprof_add_name(finder->memprof, frame.guid, name, err)))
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
        return !*from->function || memprof_add_name(finder->memprof, from->address, from->function, err);
    struct frame_chain chain = frames_at(frames, id);
    if (chain.frames[0].origin != FRAME_DWARF || is_in_runtime(&chain.frames[0]))
        return true;
    for (const struct frame *frame = chain.frames; frame < chain.frames + chain.count; frame++)
        if (!add_chain_frame(finder, location,
                             (struct memprof_frame){frame->guid, frame->line_offset, frame->column, frame->inlined},
                             frame->function, err))
            return false;
    return true;
}

/* Spells the stack out, root first, from the end of finder->path backwards. */
static bool add_stack(struct finder *finder, struct stack stack, struct memprof_stack_id *id, uint64_t *hash,
                      struct err *err) {
    struct context_location *locations = finder->contexts->locations, *inner = NULL;
    const struct memprof_frame_id *chain_frames = finder->contexts->chain_frames.at;
    struct memprof_frame_id *end = finder->path.at + finder->path.cap, *at = end;
    uint64_t sum = 0;
    for (size_t i = stack.depth; i-- > 0;) {
        struct context_location *location = &locations[stack.locations[i]];
        if (location->count == 0)
            continue;
        if (inner)
            inner->used |= USED_AS_CALLER;
        inner = location;
        sum = (sum * location->factor) + location->hash;
        for (uint32_t frame = location->count; frame-- > 0;)
            *--at = chain_frames[location->first + frame];
    }
    if (inner)
        inner->used |= USED_AS_LEAF;
    *hash = hash_integer(sum);
    return memprof_add_stack(finder->memprof, at, (size_t)(end - at), id, err);
}

/* Whether clang takes them for one context. If so, *a_leads says whether a's inline flags are the ones to keep: the
 * longer chain at the leaf names every function whose record holds either. */
static bool stacks_match(const struct memprof *memprof, struct memprof_stack_id a, struct memprof_stack_id b,
                         bool *a_leads) {
    bool decided = *a_leads = false;
    if (memprof->stacks.at[a.index].depth != memprof->stacks.at[b.index].depth)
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

static bool join_context(struct finder *finder, uint32_t id, uint64_t hash, struct err *err) {
    struct contexts *contexts = finder->contexts;
    struct context_part *part = &contexts->parts[id];
    struct id_probe probe = id_index_probe(&finder->index, hash);
    while (id_index_next(&finder->index, &probe, &part->context)) {
        uint32_t *link = &contexts->heads.at[part->context];
        bool leads;
        if (!stacks_match(finder->memprof, part->stack, contexts->parts[*link].stack, &leads))
            continue;
        if (!leads)
            link = &contexts->parts[*link].next;
        part->next = *link;
        *link = id;
        return true;
    }
    part->context = (uint32_t)contexts->heads.len;
    return (vec_push(&contexts->heads, id) && id_index_add(&finder->index, hash, part->context)) || err_nomem(err);
}

static uint64_t value_or_zero(const struct profile *profile, enum field field, uint32_t id) {
    return profile->columns[field] ? profile->columns[field][id] : 0;
}

static bool add_part(struct finder *finder, uint32_t id, struct err *err) {
    const struct profile *profile = finder->profile;
    struct contexts *contexts = finder->contexts;
    struct context_part *part = &contexts->parts[id];
    *part = (struct context_part){.context = ID_NONE, .next = ID_NONE};
    struct stack stack = stack_table_stack(&profile->stacks, id);
    enum location_kind kind = stack.depth ? profile->stacks.locations.at[stack.locations[0]].kind : LOCATION_ADDRESS;
    /* An import may state a site without objects. Any other such stack lies outside the selection. */
    if (kind != LOCATION_FRAME && kind != LOCATION_MARK && value_or_zero(profile, FIELD_ALLOC_OBJECTS, id) == 0)
        return true;
    uint64_t hash, bytes = value_or_zero(profile, FIELD_ALLOC_BYTES, id);
    if (!add_stack(finder, stack, &part->stack, &hash, err))
        return false;
    contexts->bytes_total = add_saturating(contexts->bytes_total, bytes);
    if (part->stack.index && kind != LOCATION_MARK)
        return join_context(finder, id, hash, err);
    contexts->bytes_left_out = add_saturating(contexts->bytes_left_out, bytes);
    return true;
}

bool contexts_find(const struct profile *profile, const struct frames *frames, struct memprof *memprof,
                   struct contexts *out, struct err *err) {
    SCOPED(finder_deinit) struct finder finder = {.profile = profile, .memprof = memprof, .contexts = out};
    out->parts = calloc(profile->rows + 1, sizeof *out->parts);
    out->locations = calloc(profile->stacks.locations.len + 1, sizeof *out->locations);
    if (!out->parts || !out->locations || !id_index_reserve(&finder.index, profile->rows))
        return err_nomem(err);
    size_t longest_chain = 1;
    for (uint32_t id = 0; id < profile->stacks.locations.len; id++) {
        if (!add_location(&finder, frames, id, err))
            return false;
        if (out->locations[id].count > longest_chain)
            longest_chain = out->locations[id].count;
    }
    if (!vec_reserve(&finder.path, longest_chain * STACK_MAX_DEPTH))
        return err_nomem(err);
    for (uint32_t id = 0; id < profile->rows; id++)
        if (!add_part(&finder, id, err))
            return false;
    return true;
}

uint64_t contexts_value(const struct contexts *contexts, const struct profile *profile, uint32_t context,
                        enum field field) {
    if (field == FIELD_COUNT || !profile->columns[field])
        return 0;
    uint64_t value = field_identity(field);
    for (uint32_t id = contexts->heads.at[context]; id != ID_NONE; id = contexts->parts[id].next)
        value = field_combine(field, value, profile->columns[field][id]);
    return value == field_identity(field) ? 0 : value;
}

struct hint_averages contexts_averages(const struct contexts *contexts, const struct profile *profile,
                                       uint32_t context) {
    return hint_averages_of(contexts_value(contexts, profile, context, FIELD_ALLOC_OBJECTS),
                            contexts_value(contexts, profile, context, FIELD_LIFETIME_MS),
                            contexts_value(contexts, profile, context, FIELD_LIFETIME_DENSITY));
}

bool memprof_classify_stacks(const struct profile *profile, const struct frames *frames,
                             const struct hint_thresholds *thresholds, uint8_t *hints, struct err *err) {
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    SCOPED(contexts_deinit) struct contexts contexts = {0};
    if (!contexts_find(profile, frames, &memprof, &contexts, err))
        return false;
    for (size_t id = 0; id < profile->rows; id++)
        hints[id] = HINT_NOT_COLD;
    for (uint32_t context = 0; context < contexts.heads.len; context++) {
        enum hint hint = hint_classify(thresholds, contexts_averages(&contexts, profile, context));
        for (uint32_t id = contexts.heads.at[context]; id != ID_NONE; id = contexts.parts[id].next)
            hints[id] = (uint8_t)hint;
    }
    return true;
}
