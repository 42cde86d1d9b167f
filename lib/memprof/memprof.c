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
    vec_deinit(&memprof->last_path);
    key_set_deinit(&memprof->named);
    string_set_deinit(&memprof->strings);
    drop_indexes(memprof);
    *memprof = (struct memprof){0};
}

int memprof_frame_compare(const struct memprof_frame *a, const struct memprof_frame *b) {
    if (a->inlined != b->inlined)
        return a->inlined ? 1 : -1;
    if (a->guid != b->guid)
        return a->guid > b->guid ? 1 : -1;
    if (a->line_offset != b->line_offset)
        return a->line_offset > b->line_offset ? 1 : -1;
    return (a->column > b->column) - (a->column < b->column);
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

/* Left until a stack has to be searched for. */
static bool index_stacks(struct memprof *memprof) {
    for (; memprof->indexed_stacks < memprof->stacks.len; memprof->indexed_stacks++)
        if (memprof->indexed_stacks > 0 && !index_stack(memprof, (uint32_t)memprof->indexed_stacks))
            return false;
    return true;
}

/* The frames that are still to be put on top of a stack, leaf first. */
struct extension {
    uint32_t top;
    const struct memprof_frame_id *frames;
    size_t count;
};

/* Goes along the last stack as far as it has the frames. True if what is left of them comes after all stacks. */
static bool follow_last_path(const struct memprof *memprof, struct extension *rest) {
    const uint32_t *path = memprof->last_path.at;
    size_t depth = memprof->stacks.at[rest->top].depth;
    if (depth >= memprof->last_path.len || path[depth] != rest->top)
        return false;
    for (; rest->count > 0 && ++depth < memprof->last_path.len; rest->count--, rest->top = path[depth]) {
        uint32_t last = memprof->stacks.at[path[depth]].leaf.index, next = rest->frames[rest->count - 1].index;
        if (last != next)
            return memprof_frame_compare(&memprof->frames.at[last], &memprof->frames.at[next]) < 0;
    }
    return true;
}

static bool follow_index(struct memprof *memprof, struct extension *rest, struct err *err) {
    if (!index_stacks(memprof))
        return err_nomem(err);
    for (uint32_t next; rest->count > 0; rest->count--, rest->top = next) {
        if ((next = find_callee(memprof, rest->top, rest->frames[rest->count - 1])) == ID_NONE) {
            memprof->last_path.len = 0;
            break;
        }
    }
    return true;
}

static bool append_stacks(struct memprof *memprof, struct extension *rest, struct err *err) {
    uint32_t depth = memprof->stacks.at[rest->top].depth, first = (uint32_t)memprof->stacks.len, top = rest->top;
    size_t count = rest->count;
    if (count > MEMPROF_MAX_DEPTH - depth)
        return err_set(err, ERR_LIMIT, "a stack is deeper than %d frames", MEMPROF_MAX_DEPTH);
    if (!has_room(first, count, "stacks", err))
        return false;
    if (!vec_reserve(&memprof->stacks, count) || !vec_reserve(&memprof->last_path, count))
        return err_nomem(err);
    for (uint32_t i = 0; i < count; top = first + i++)
        memprof->stacks.at[first + i] = (struct memprof_stack){rest->frames[count - 1 - i], {top}, depth + 1 + i};
    memprof->stacks.len += count;
    rest->top = top;
    if (memprof->last_path.len) {
        for (uint32_t i = 0; i < count; i++)
            memprof->last_path.at[depth + 1 + i] = first + i;
        memprof->last_path.len = depth + 1 + count;
    }
    return true;
}

bool memprof_extend_stack(struct memprof *memprof, struct memprof_stack_id callers,
                          const struct memprof_frame_id *frames, size_t count, struct memprof_stack_id *id,
                          struct err *err) {
    if (memprof->stacks.len == 0 &&
        !(vec_push(&memprof->stacks, (struct memprof_stack){0}) && vec_push(&memprof->last_path, 0)))
        return err_nomem(err);
    struct extension rest = {callers.index, frames, count};
    if ((!follow_last_path(memprof, &rest) && !follow_index(memprof, &rest, err)) ||
        (rest.count > 0 && !append_stacks(memprof, &rest, err)))
        return false;
    id->index = rest.top;
    return true;
}

bool memprof_add_stack(struct memprof *memprof, const struct memprof_frame_id *frames, size_t depth,
                       struct memprof_stack_id *id, struct err *err) {
    return memprof_extend_stack(memprof, MEMPROF_NO_CALLERS, frames, depth, id, err);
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
    struct memprof_stack_id last = {(uint32_t)memprof->stacks.len - 1};
    size_t path_len = memprof->stacks.at[last.index].depth + 1;
    memprof->last_path.len = 0;
    if (!vec_reserve(&memprof->last_path, path_len))
        return err_nomem(err);
    for (size_t depth = memprof->last_path.len = path_len; depth-- > 0; last = memprof_callers(memprof, last))
        memprof->last_path.at[depth] = last.index;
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

bool memprof_add_blank_alloc_sites(struct memprof *memprof, size_t count, struct err *err) {
    if (!has_room(memprof->allocs.len, count, "allocation sites", err))
        return false;
    if (!vec_reserve(&memprof->allocs, count))
        return err_nomem(err);
    memprof->allocs.len += count;
    return true;
}

bool memprof_add_alloc_site(struct memprof *memprof, uint32_t record, struct memprof_stack_id stack,
                            struct memprof_info_id info, struct err *err) {
    if (!stack.index)
        return err_set(err, ERR_MALFORMED, "an allocation site has no frames");
    if (!memprof_add_blank_alloc_sites(memprof, 1, err))
        return false;
    memprof->allocs.at[memprof->allocs.len - 1] = (struct memprof_alloc_site){record, stack, info};
    return true;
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

bool memprof_borrow_name(struct memprof *memprof, uint64_t guid, const char *name, struct err *err) {
    uint32_t id;
    if (!vec_reserve(&memprof->names, 1))
        return err_nomem(err);
    if (!key_set_add(&memprof->named, guid, &id, err))
        return false;
    const char **known = &memprof->names.at[id];
    if (id == memprof->names.len || (name != *known && strcmp(name, *known) < 0))
        *known = name;
    memprof->names.len = memprof->named.keys.len;
    return true;
}

bool memprof_add_name(struct memprof *memprof, uint64_t guid, const char *name, struct err *err) {
    return string_set_keep(&memprof->strings, &name, err) && memprof_borrow_name(memprof, guid, name, err);
}
