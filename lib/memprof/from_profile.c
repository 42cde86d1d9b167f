#include "lib/memprof/from_profile.h"

#include "lib/base/radix_sort.h"
#include "lib/memprof/callees.h"
#include "lib/memprof/marks.h"

/* The records that hold a context: a run of builder.holders. */
struct holder_list {
    uint32_t first, count;
};

struct builder {
    const struct profile *profile;
    const struct frames *frames;
    struct memprof *memprof;
    struct memprof_tally *tally;
    struct contexts contexts;
    VEC(uint32_t) holders;
    struct holder_list *held_by; /* by context */
    VEC(uint32_t) last_held;     /* by record: one more than the last context that it was given */
    VEC(struct keyed) calls;     /* record and stack, with repeats; the value is a callee's position, or ID_NONE */
    VEC(uint64_t) callees;
};

static void builder_deinit(struct builder *builder) {
    contexts_deinit(&builder->contexts);
    vec_deinit(&builder->last_held);
    vec_deinit(&builder->calls);
    vec_deinit(&builder->callees);
    vec_deinit(&builder->holders);
    free(builder->held_by);
}

static bool add_info(struct builder *builder, uint32_t context, struct memprof_info_id *id, struct err *err) {
    struct memprof_info info;
    uint64_t count = contexts_value(&builder->contexts, context, FIELD_ALLOC_OBJECTS);
    builder->tally->scaled_contexts += count > UINT32_MAX;
    for (memprof_schema left = builder->memprof->schema; left;) {
        enum memprof_tag tag = memprof_schema_pop(&left);
        enum field field = memprof_tags[tag].field;
        uint64_t value = contexts_value(&builder->contexts, context, field);
        if (FIELD_BIT(field) & FIELDS_SUMMED)
            value = memprof_scale_total(value, count);
        info.values[tag] = value < memprof_tag_max(tag) ? value : memprof_tag_max(tag);
    }
    return memprof_add_info(builder->memprof, builder->memprof->schema, &info, id, err);
}

/* A context gets all of its holders before the next gets any. */
static bool hold(struct builder *builder, uint64_t guid, uint32_t context, struct err *err) {
    uint32_t record;
    if (!memprof_add_record(builder->memprof, guid, &record, err))
        return false;
    while (builder->last_held.len <= record)
        if (!vec_push(&builder->last_held, 0))
            return err_nomem(err);
    if (builder->last_held.at[record] == context + 1)
        return true;
    builder->last_held.at[record] = context + 1;
    if (builder->held_by[context].count++ == 0)
        builder->held_by[context].first = (uint32_t)builder->holders.len;
    return vec_push(&builder->holders, record) || err_nomem(err);
}

/* The stack's location at `position` if that is such a mark, else NULL. */
static const struct location *mark_at(const struct builder *builder, struct stack stack, size_t position,
                                      enum memprof_mark mark) {
    if (position >= stack.depth)
        return NULL;
    const struct location *location = &builder->profile->stacks.locations.at[stack.locations[position]];
    return location->kind == LOCATION_MARK && location->line == mark ? location : NULL;
}

/* Gives the context to the functions of a stack's innermost chain. */
static bool hold_in_chain(struct builder *builder, struct memprof_stack_id stack, uint32_t context, struct err *err) {
    for (bool inlined = true; inlined && stack.index; stack = memprof_callers(builder->memprof, stack)) {
        const struct memprof_frame *frame = memprof_leaf(builder->memprof, stack);
        inlined = frame->inlined;
        if (!hold(builder, frame->guid, context, err))
            return false;
    }
    return true;
}

/* Gives the context to the records that hold this part of it. */
static bool hold_part(struct builder *builder, uint32_t id, struct err *err) {
    const struct context_part *part = &builder->contexts.parts[id];
    struct stack stack = stack_table_stack(&builder->profile->stacks, id);
    size_t end = stack.depth;
    for (const struct location *holder; (holder = mark_at(builder, stack, end - 1, MARK_HOLDER)); end--)
        if (!hold(builder, holder->address, part->context, err))
            return false;
    return end < stack.depth || hold_in_chain(builder, part->stack, part->context, err);
}

static bool has_mark(const struct profile *profile, enum memprof_mark mark) {
    for (size_t i = 0; i < profile->stacks.locations.len; i++)
        if (profile->stacks.locations.at[i].kind == LOCATION_MARK && profile->stacks.locations.at[i].line == mark)
            return true;
    return false;
}

static bool find_holders_by_part(struct builder *builder, struct err *err) {
    size_t count = builder->profile->rows;
    SCOPED(free_scoped) struct keyed *parts = calloc(count + 1, sizeof *parts);
    if (!parts)
        return err_nomem(err);
    for (uint32_t id = 0; id < count; id++)
        parts[id] = (struct keyed){builder->contexts.parts[id].context, id};
    if (!radix_sort(parts, count, err))
        return false;
    for (size_t i = 0; i < count && parts[i].key != ID_NONE; i++)
        if (!hold_part(builder, parts[i].value, err))
            return false;
    return true;
}

/* A context's own chain is the longest of its parts', so it names all of their holders unless marks name others. An
 * address has a whole chain, so the contexts that end at one address share their list. */
static bool find_holders(struct builder *builder, struct err *err) {
    const struct contexts *contexts = &builder->contexts;
    const struct stack_table *table = &builder->profile->stacks;
    SCOPED(free_scoped) struct holder_list *of_location = calloc(table->locations.len + 1, sizeof *of_location);
    builder->held_by = calloc(contexts->items.len + 1, sizeof *builder->held_by);
    if (!of_location || !builder->held_by)
        return err_nomem(err);
    if (has_mark(builder->profile, MARK_HOLDER))
        return find_holders_by_part(builder, err);
    for (uint32_t context = 0; context < contexts->items.len; context++) {
        uint32_t location = contexts->parts[contexts->items.at[context].part].innermost;
        if ((builder->held_by[context] = of_location[location]).count)
            continue;
        if (!hold_in_chain(builder, contexts->items.at[context].stack, context, err))
            return false;
        if (table->locations.at[location].kind != LOCATION_FRAME)
            of_location[location] = builder->held_by[context];
    }
    return true;
}

/* Makes room for the sites. places[record] becomes where its first belongs once the records are in order of GUID. */
static bool make_room_for_sites(struct builder *builder, size_t *places, struct err *err) {
    struct memprof *memprof = builder->memprof;
    SCOPED(free_scoped) struct keyed *order = calloc(memprof->records.len + 1, sizeof *order);
    if (!order)
        return err_nomem(err);
    for (uint32_t record = 0; record < memprof->records.len; record++)
        order[record] = (struct keyed){memprof->records.at[record].guid, record};
    if (!radix_sort(order, memprof->records.len, err))
        return false;
    for (const struct holder_list *list = builder->held_by; list < builder->held_by + builder->contexts.items.len;
         list++)
        for (uint32_t i = list->first, end = i + list->count; i < end; i++)
            places[builder->holders.at[i]]++;
    size_t total = 0;
    for (size_t i = 0; i < memprof->records.len; i++) {
        size_t count = places[order[i].value];
        places[order[i].value] = total;
        total += count;
    }
    return memprof_add_blank_alloc_sites(memprof, total, err);
}

/* Sites are several times as many as contexts, so each is written just once, where memprof_sort() wants it. */
static bool add_alloc_sites(struct builder *builder, struct err *err) {
    struct memprof *memprof = builder->memprof;
    size_t count = builder->contexts.items.len, info_words = 1 + (size_t)__builtin_popcount(memprof->schema);
    SCOPED(free_scoped) struct keyed *by_stack = calloc(count + 1, sizeof *by_stack);
    SCOPED(free_scoped) size_t *places = calloc(memprof->records.len + 1, sizeof *places);
    if (!by_stack || !places || !vec_reserve(&memprof->info_words, (count * info_words) + TAG_END))
        return err_nomem(err);
    for (uint32_t context = 0; context < count; context++)
        by_stack[context] = (struct keyed){builder->contexts.items.at[context].stack.index, context};
    if (!radix_sort(by_stack, count, err) || !make_room_for_sites(builder, places, err))
        return false;
    for (const struct keyed *item = by_stack; item < by_stack + count; item++) {
        struct holder_list list = builder->held_by[item->value];
        struct memprof_info_id info;
        if (!add_info(builder, item->value, &info, err))
            return false;
        for (const uint32_t *record = builder->holders.at + list.first; list.count-- > 0; record++)
            memprof->allocs.at[places[*record]++] = (struct memprof_alloc_site){*record, {(uint32_t)item->key}, info};
    }
    return true;
}

static bool note_call(struct builder *builder, uint64_t guid, struct memprof_stack_id stack, const uint64_t *callee,
                      struct err *err) {
    uint32_t record, position = callee ? (uint32_t)builder->callees.len : ID_NONE;
    return memprof_add_record(builder->memprof, guid, &record, err) &&
           (((!callee || vec_push(&builder->callees, *callee)) &&
             vec_push(&builder->calls, (struct keyed){key_of_pair(record, stack.index), position})) ||
            err_nomem(err));
}

/* An address's whole chain is a call site of each function in it, except of the one that does the allocating. */
static bool note_calls_of_addresses(struct builder *builder, struct err *err) {
    SCOPED(callees_deinit) struct callees callees = {0};
    if (!callees_find(builder->profile, builder->frames, &builder->contexts, &callees, err))
        return false;
    for (uint32_t id = 0; id < builder->profile->stacks.locations.len; id++) {
        const struct context_location *location = &builder->contexts.locations[id];
        uint32_t first = location->used & USED_AS_CALLER ? 0 : 1;
        if (!location->used || builder->profile->stacks.locations.at[id].kind == LOCATION_FRAME)
            continue;
        const struct memprof_frame_id *chain = builder->contexts.chain_frames.at + location->first;
        struct memprof_stack_id stack = location->alone;
        for (uint32_t i = first; i < location->count; i++) {
            uint64_t guid = builder->memprof->frames.at[chain[i].index].guid;
            struct callee_list list = callees_of(&callees, &frames_at(builder->frames, id).frames[i]);
            if (!note_call(builder, guid, stack, NULL, err))
                return false;
            for (size_t at = 0; at < list.count; at++)
                if (!note_call(builder, guid, stack, &list.at[at].guid, err))
                    return false;
        }
    }
    return true;
}

static bool note_marks(struct builder *builder, struct err *err) {
    for (uint32_t id = 0; id < builder->profile->rows; id++) {
        const struct context_part *part = &builder->contexts.parts[id];
        if (part->context != ID_NONE)
            continue;
        struct stack stack = stack_table_stack(&builder->profile->stacks, id);
        const struct location *callee = mark_at(builder, stack, 0, MARK_CALLEE);
        const struct location *caller = mark_at(builder, stack, callee != NULL, MARK_CALL_SITE);
        const struct location *empty = mark_at(builder, stack, 0, MARK_RECORD);
        uint32_t record;
        if ((caller && part->stack.index &&
             !note_call(builder, caller->address, part->stack, callee ? &callee->address : NULL, err)) ||
            (empty && !memprof_add_record(builder->memprof, empty->address, &record, err)))
            return false;
    }
    return true;
}

/* Equal call sites become one, with the callees of them all. */
static bool add_call_site(struct builder *builder, const struct keyed *calls, size_t count, struct err *err) {
    SCOPED(key_set_deinit) struct key_set callees = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t id;
        if (calls[i].value != ID_NONE && !key_set_add(&callees, builder->callees.at[calls[i].value], &id, err))
            return false;
    }
    return memprof_add_call_site(builder->memprof, (uint32_t)(calls->key >> 32),
                                 (struct memprof_stack_id){(uint32_t)calls->key}, callees.keys.at, callees.keys.len,
                                 err);
}

static bool add_call_sites(struct builder *builder, struct err *err) {
    if (!note_calls_of_addresses(builder, err) || !note_marks(builder, err) ||
        !radix_sort(builder->calls.at, builder->calls.len, err))
        return false;
    for (size_t first = 0, count; first < builder->calls.len; first += count) {
        count = keyed_run(builder->calls.at + first, builder->calls.len - first);
        if (!add_call_site(builder, builder->calls.at + first, count, err))
            return false;
    }
    return true;
}

static bool add_sites(const struct profile *profile, const struct frames *frames, struct memprof *out,
                      struct memprof_tally *tally, struct err *err) {
    SCOPED(builder_deinit) struct builder builder = {
        .profile = profile, .frames = frames, .memprof = out, .tally = tally};
    if (!contexts_find(profile, frames, out, &builder.contexts, err))
        return false;
    *tally = (struct memprof_tally){
        .contexts = builder.contexts.items.len,
        .bytes_total = builder.contexts.bytes_total,
        .bytes_left_out = builder.contexts.bytes_left_out,
        .bytes_other_versions = builder.contexts.bytes_other_versions,
    };
    return find_holders(&builder, err) && add_alloc_sites(&builder, err) && add_call_sites(&builder, err);
}

bool memprof_from_profile(const struct profile *profile, const struct frames *frames, memprof_schema schema,
                          struct memprof *out, struct memprof_tally *tally, struct err *err) {
    out->schema = schema;
    return add_sites(profile, frames, out, tally, err) && memprof_sort(out, err);
}
