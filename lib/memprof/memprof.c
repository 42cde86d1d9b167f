#include "lib/memprof/memprof.h"

#include "lib/base/hash.h"

#include <inttypes.h>

/* An indexed file tells a jump from an id by its sign, so ids have 31 bits. */
#define MAX_ITEMS ((size_t)INT32_MAX)

static bool has_room(size_t len, size_t extra, const char *what, struct err *err) {
    return extra <= MAX_ITEMS - len || err_set(err, ERR_LIMIT, "too many %s for one MemProf profile", what);
}

static void drop_indexes(struct memprof *memprof) {
    id_index_deinit(&memprof->frame_index);
    id_index_deinit(&memprof->stack_index);
    id_index_deinit(&memprof->record_index);
    memprof->frame_index = memprof->stack_index = memprof->record_index = (struct id_index){0};
    memprof->indexed_stacks = 0;
}

void memprof_deinit(struct memprof *memprof) {
    vec_deinit(&memprof->frames);
    vec_deinit(&memprof->stacks);
    vec_deinit(&memprof->records);
    vec_deinit(&memprof->allocs);
    vec_deinit(&memprof->calls);
    vec_deinit(&memprof->callees);
    vec_deinit(&memprof->info_words);
    vec_deinit(&memprof->names);
    key_set_deinit(&memprof->named);
    string_set_deinit(&memprof->strings);
    drop_indexes(memprof);
    *memprof = (struct memprof){0};
}

struct memprof_frame_hash memprof_frame_hash(const struct memprof_frame *frame) {
    const uint64_t words[] = {htole64(frame->guid), htole64((uint64_t)frame->line_offset << 32 | frame->column)};
    return (struct memprof_frame_hash){hash64(words, sizeof words, frame->inlined)};
}

bool memprof_add_frame(struct memprof *memprof, const struct memprof_frame *frame, struct memprof_frame_id *id,
                       struct err *err) {
    uint64_t hash = memprof_frame_hash(frame).value;
    struct id_probe probe = id_index_probe(&memprof->frame_index, hash);
    while (id_index_next(&memprof->frame_index, &probe, &id->index)) {
        const struct memprof_frame *known = &memprof->frames.at[id->index];
        if (memprof_frames_match(known, frame) && known->inlined == frame->inlined)
            return true;
    }
    if (!has_room(memprof->frames.len, 1, "frames", err))
        return false;
    id->index = (uint32_t)memprof->frames.len;
    return (vec_push(&memprof->frames, *frame) && id_index_add(&memprof->frame_index, hash, id->index)) ||
           err_nomem(err);
}

/* A stack that directly follows its callers in the array is found there, so the index holds only the others: about
 * one entry for each whole stack instead of one for each frame of it. */
static uint64_t stack_hash(uint32_t callers, struct memprof_frame_id leaf) {
    return hash_integer((uint64_t)callers << 32 | leaf.index);
}

static bool stack_is(const struct memprof_stack *stack, uint32_t callers, struct memprof_frame_id leaf) {
    return stack->callers.index == callers && stack->leaf.index == leaf.index;
}

static uint32_t find_callee(const struct memprof *memprof, uint32_t callers, struct memprof_frame_id leaf) {
    uint32_t id = callers + 1;
    if (id == memprof->stacks.len)
        return ID_NONE;
    if (stack_is(&memprof->stacks.at[id], callers, leaf))
        return id;
    struct id_probe probe = id_index_probe(&memprof->stack_index, stack_hash(callers, leaf));
    while (id_index_next(&memprof->stack_index, &probe, &id))
        if (stack_is(&memprof->stacks.at[id], callers, leaf))
            return id;
    return ID_NONE;
}

static bool index_stack(struct memprof *memprof, uint32_t id) {
    const struct memprof_stack *stack = &memprof->stacks.at[id];
    return stack->callers.index + 1 == id ||
           id_index_add(&memprof->stack_index, stack_hash(stack->callers.index, stack->leaf), id);
}

/* Left until a stack is added, as most sorted profiles are only read. */
static bool index_stacks(struct memprof *memprof) {
    if (memprof->stacks.len == 0 && !vec_push(&memprof->stacks, (struct memprof_stack){0}))
        return false;
    for (; memprof->indexed_stacks < memprof->stacks.len; memprof->indexed_stacks++)
        if (memprof->indexed_stacks > 0 && !index_stack(memprof, (uint32_t)memprof->indexed_stacks))
            return false;
    return true;
}

bool memprof_extend_stack(struct memprof *memprof, struct memprof_stack_id callers,
                          const struct memprof_frame_id *frames, size_t count, struct memprof_stack_id *id,
                          struct err *err) {
    if (!index_stacks(memprof))
        return err_nomem(err);
    uint32_t top = callers.index;
    for (uint32_t next; count > 0 && (next = find_callee(memprof, top, frames[count - 1])) != ID_NONE; count--)
        top = next;
    if (count > 0) {
        uint32_t depth = memprof->stacks.at[top].depth, first = (uint32_t)memprof->stacks.len;
        if (count > MEMPROF_MAX_DEPTH - depth)
            return err_set(err, ERR_LIMIT, "a stack is deeper than %d frames", MEMPROF_MAX_DEPTH);
        if (!has_room(first, count, "stacks", err))
            return false;
        if (!vec_reserve(&memprof->stacks, count))
            return err_nomem(err);
        for (uint32_t i = 0; i < count; top = first + i++)
            memprof->stacks.at[first + i] = (struct memprof_stack){frames[count - 1 - i], {top}, ++depth};
        memprof->indexed_stacks = memprof->stacks.len += count;
        if (!index_stack(memprof, first))
            return err_nomem(err);
    }
    id->index = top;
    return true;
}

bool memprof_add_stack(struct memprof *memprof, const struct memprof_frame_id *frames, size_t depth,
                       struct memprof_stack_id *id, struct err *err) {
    return memprof_extend_stack(memprof, MEMPROF_NO_CALLERS, frames, depth, id, err);
}

bool memprof_add_tree(struct memprof *memprof, const struct memprof *from, uint32_t *ids, struct err *err) {
    if (!index_stacks(memprof))
        return err_nomem(err);
    size_t known = memprof->stacks.len;
    if (!has_room(known, from->stacks.len, "stacks", err))
        return false;
    if (!vec_reserve(&memprof->stacks, from->stacks.len))
        return err_nomem(err);
    ids[0] = 0;
    for (size_t i = 1; i < from->stacks.len; i++) {
        struct memprof_stack stack = from->stacks.at[i];
        stack.callers.index = ids[stack.callers.index];
        /* Under a stack that is new, all are. */
        ids[i] = stack.callers.index < known ? find_callee(memprof, stack.callers.index, stack.leaf) : ID_NONE;
        if (ids[i] != ID_NONE)
            continue;
        ids[i] = (uint32_t)memprof->stacks.len;
        memprof->stacks.at[memprof->stacks.len++] = stack;
    }
    return true;
}

uint32_t memprof_find_record(const struct memprof *memprof, uint64_t guid) {
    struct id_probe probe = id_index_probe(&memprof->record_index, hash_integer(guid));
    for (uint32_t record; id_index_next(&memprof->record_index, &probe, &record);)
        if (memprof->records.at[record].guid == guid)
            return record;
    return ID_NONE;
}

bool memprof_add_record(struct memprof *memprof, uint64_t guid, uint32_t *record, struct err *err) {
    *record = memprof_find_record(memprof, guid);
    if (*record != ID_NONE)
        return true;
    if (!has_room(memprof->records.len, 1, "functions", err))
        return false;
    *record = (uint32_t)memprof->records.len;
    return (vec_push(&memprof->records, (struct memprof_record){.guid = guid}) &&
            id_index_add(&memprof->record_index, hash_integer(guid), *record)) ||
           err_nomem(err);
}

bool memprof_reindex(struct memprof *memprof, struct err *err) {
    drop_indexes(memprof);
    bool ok = true;
    for (uint32_t i = 0; ok && i < memprof->frames.len; i++)
        ok = id_index_add(&memprof->frame_index, memprof_frame_hash(&memprof->frames.at[i]).value, i);
    for (uint32_t i = 0; ok && i < memprof->records.len; i++)
        ok = id_index_add(&memprof->record_index, hash_integer(memprof->records.at[i].guid), i);
    return ok || err_nomem(err);
}

bool memprof_add_info(struct memprof *memprof, memprof_schema schema, const struct memprof_info *info,
                      struct memprof_info_id *id, struct err *err) {
    if (!has_room(memprof->info_words.len, TAG_END, "allocation sites", err))
        return false;
    if (!vec_reserve(&memprof->info_words, TAG_END))
        return err_nomem(err);
    uint64_t *word = memprof->info_words.at + memprof->info_words.len;
    *word++ = schema;
    for (memprof_schema left = schema; left;) {
        enum memprof_tag tag = memprof_schema_pop(&left);
        if (info->values[tag] > memprof_tag_max(tag))
            return err_set(err, ERR_MALFORMED, "%s is %" PRIu64 ", but has only 32 bits", memprof_tags[tag].name,
                           info->values[tag]);
        *word++ = info->values[tag];
    }
    id->index = (uint32_t)memprof->info_words.len;
    memprof->info_words.len = (size_t)(word - memprof->info_words.at);
    memprof->schema |= schema;
    return true;
}

struct memprof_info memprof_info(const struct memprof *memprof, struct memprof_info_id id) {
    struct memprof_info info = {0};
    for (struct memprof_values values = memprof_values(memprof, id); values.schema;)
        info.values[memprof_schema_pop(&values.schema)] = *values.at++;
    return info;
}

int memprof_info_compare(const struct memprof *memprof, struct memprof_info_id a, struct memprof_info_id b) {
    for (memprof_schema left = a.index == b.index ? 0 : memprof->schema; left;) {
        enum memprof_tag tag = memprof_schema_pop(&left);
        uint64_t of_a = memprof_value(memprof, a, tag), of_b = memprof_value(memprof, b, tag);
        if (of_a != of_b)
            return of_a < of_b ? -1 : 1;
    }
    return 0;
}

bool memprof_add_alloc_site(struct memprof *memprof, uint32_t record, struct memprof_stack_id stack,
                            struct memprof_info_id info, struct err *err) {
    if (!stack.index)
        return err_set(err, ERR_MALFORMED, "an allocation site has no frames");
    return has_room(memprof->allocs.len, 1, "allocation sites", err) &&
           (vec_push(&memprof->allocs, (struct memprof_alloc_site){record, stack, info}) || err_nomem(err));
}

bool memprof_add_call_site(struct memprof *memprof, uint32_t record, struct memprof_stack_id stack,
                           const uint64_t *callees, size_t callee_count, struct err *err) {
    if (!stack.index)
        return err_set(err, ERR_MALFORMED, "a call site has no frames");
    if (!has_room(memprof->calls.len, 1, "call sites", err) ||
        !has_room(memprof->callees.len, callee_count, "callees", err))
        return false;
    struct memprof_call_site site = {record, stack, (uint32_t)memprof->callees.len, (uint32_t)callee_count};
    if (!vec_reserve(&memprof->callees, callee_count) || !vec_push(&memprof->calls, site))
        return err_nomem(err);
    for (size_t i = 0; i < callee_count; i++)
        memprof->callees.at[memprof->callees.len++] = callees[i];
    return true;
}

const char *memprof_name(const struct memprof *memprof, uint64_t guid) {
    uint32_t id = key_set_find(&memprof->named, guid);
    return id == ID_NONE ? NULL : memprof->names.at[id];
}

bool memprof_add_name(struct memprof *memprof, uint64_t guid, const char *name, struct err *err) {
    const char *known = memprof_name(memprof, guid);
    if (known && strcmp(known, name) <= 0)
        return true;
    if (!vec_reserve(&memprof->names, 1))
        return err_nomem(err);
    uint32_t id;
    if (!string_set_keep(&memprof->strings, &name, err) || !key_set_add(&memprof->named, guid, &id, err))
        return false;
    memprof->names.at[id] = name;
    memprof->names.len = memprof->named.keys.len;
    return true;
}
