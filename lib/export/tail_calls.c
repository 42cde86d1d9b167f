#include "lib/export/tail_calls.h"

#include "lib/analysis/allocator.h"
#include "lib/base/radix_sort.h"

/* As deep as LLVM looks. A search that meets more calls than that has no single answer. */
enum { CHAIN_MAX_CALLS = 5, SEARCH_MAX_STEPS = 1000 };

/* Addresses while it is sought, and then the new table's locations. The outermost comes first. */
struct tail_chain {
    uint64_t calls[CHAIN_MAX_CALLS];
    size_t count;
};

/* A module's tail calls: the caller's GUID, and the position among the instructions. */
struct tail_index {
    const struct call_table *table; /* NULL until it is needed */
    VEC(struct keyed) by_caller;
};

struct restorer {
    struct call_tables *tables;
    const struct stack_table *from;
    const struct frames *frames;
    struct stack_table *out;
    struct tail_index *indexes; /* by module */
    struct key_set gaps;        /* the locations of caller and callee, numbered as in `chains` */
    VEC(struct tail_chain) chains;
};

static void restorer_deinit(struct restorer *restorer) {
    for (size_t i = 0; restorer->indexes && i < restorer->from->modules.len; i++)
        vec_deinit(&restorer->indexes[i].by_caller);
    free(restorer->indexes);
    key_set_deinit(&restorer->gaps);
    vec_deinit(&restorer->chains);
}

static bool load_index(struct restorer *restorer, uint32_t module, struct err *err) {
    struct tail_index *index = &restorer->indexes[module];
    if (index->table)
        return true;
    if (!call_tables_get(restorer->tables, &restorer->from->modules.at[module], &index->table, err))
        return false;
    for (uint32_t i = 0; i < index->table->instructions.len; i++) {
        const struct call_instruction *call = &index->table->instructions.at[i];
        if (call->flags & CALL_TAIL && !vec_push(&index->by_caller, (struct keyed){call->caller, i}))
            return err_nomem(err);
    }
    return !index->by_caller.len || radix_sort(index->by_caller.at, index->by_caller.len, err);
}

struct tail_search {
    const struct tail_index *index;
    uint64_t goal; /* 0: an allocating function */
    struct tail_chain path, found;
    size_t chains_found, steps;
};

static size_t first_call_of(const struct tail_index *index, uint64_t function) {
    size_t low = 0, high = index->by_caller.len;
    while (low < high) {
        size_t middle = low + ((high - low) / 2);
        if (index->by_caller.at[middle].key < function)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void search_from(struct tail_search *search, uint64_t function) {
    const struct tail_index *index = search->index;
    for (size_t i = first_call_of(index, function);
         i < index->by_caller.len && index->by_caller.at[i].key == function && ++search->steps < SEARCH_MAX_STEPS;
         i++) {
        const struct call_instruction *call = &index->table->instructions.at[index->by_caller.at[i].value];
        search->path.calls[search->path.count++] = call->address;
        if (search->goal ? call->callee == search->goal : (call->flags & (CALL_NEW | CALL_MALLOC)) != 0) {
            search->found = search->path;
            search->chains_found++;
        } else if (call->callee && search->path.count < CHAIN_MAX_CALLS) {
            search_from(search, call->callee);
        }
        search->path.count--;
    }
}

/* `callee` is ID_NONE for the allocating function. The chain is sought in the module where it ends. */
static bool find_chain(struct restorer *restorer, uint32_t caller, uint32_t callee, struct tail_chain *out,
                       struct err *err) {
    const struct location *place = &restorer->from->locations.at[caller];
    uint32_t module = callee == ID_NONE ? place->module : restorer->from->locations.at[callee].module;
    if (!load_index(restorer, place->module, err) || !load_index(restorer, module, err))
        return false;
    const struct call_instruction *call =
        call_table_instruction(restorer->indexes[place->module].table, place->address);
    struct tail_search search = {.index = &restorer->indexes[module],
                                 .goal = callee == ID_NONE ? 0 : location_body_guid(restorer->frames, callee)};
    if (call && call->callee && call->callee != search.goal)
        search_from(&search, call->callee);
    if (search.chains_found != 1 || search.steps >= SEARCH_MAX_STEPS)
        return true;
    for (*out = search.found; search.found.count--;) {
        uint64_t *at = &out->calls[search.found.count];
        uint32_t id;
        if (!stack_table_add_location(restorer->out, &(struct location){LOCATION_ADDRESS, module, .address = *at}, &id,
                                      err))
            return false;
        *at = id;
    }
    return true;
}

/* An operator new that is linked into the program has a frame of its own. */
static bool is_linked_allocator(const struct restorer *restorer, uint32_t location) {
    struct frame_chain chain = frames_at(restorer->frames, location);
    return chain.count && chain.frames->origin == FRAME_SYMBOL && allocator_role(chain.frames, "") == ROLE_ENTRY;
}

static bool look_up_chain(struct restorer *restorer, uint32_t caller, uint32_t callee, struct tail_chain *out,
                          struct err *err) {
    uint32_t id;
    *out = (struct tail_chain){0};
    if (!location_has_dwarf(restorer->from, restorer->frames, caller) ||
        (callee != ID_NONE && !location_has_dwarf(restorer->from, restorer->frames, callee)))
        return true;
    if (!key_set_add(&restorer->gaps, key_of_pair(caller, callee), &id, err))
        return false;
    if (id < restorer->chains.len) {
        *out = restorer->chains.at[id];
        return true;
    }
    return find_chain(restorer, caller, callee, out, err) && (vec_push(&restorer->chains, *out) || err_nomem(err));
}

/* In order, so that they keep their ids. */
static bool copy_locations(const struct stack_table *from, struct stack_table *out, struct err *err) {
    uint32_t id;
    for (size_t i = 0; i < from->modules.len; i++)
        if (!stack_table_add_module(out, &from->modules.at[i].build_id, from->modules.at[i].path, &id, err))
            return false;
    for (size_t i = 0; i < from->locations.len; i++)
        if (!stack_table_add_location(out, &from->locations.at[i], &id, err))
            return false;
    return true;
}

static bool restore_stack(struct restorer *restorer, struct stack stack, uint32_t *id, struct err *err) {
    uint32_t locations[STACK_MAX_DEPTH];
    size_t depth = 0;
    for (size_t i = 0; i < stack.depth; i++) {
        struct tail_chain chain;
        bool allocates = i == 0 || (i == 1 && is_linked_allocator(restorer, stack.locations[0]));
        if (!look_up_chain(restorer, stack.locations[i], allocates ? ID_NONE : stack.locations[i - 1], &chain, err))
            return false;
        while (chain.count && depth + stack.depth - i < STACK_MAX_DEPTH)
            locations[depth++] = (uint32_t)chain.calls[--chain.count];
        locations[depth++] = stack.locations[i];
    }
    return stack_table_add_stack(restorer->out, (struct stack){locations, depth}, id, err);
}

bool tail_calls_restore(struct call_tables *tables, const struct profile *from, const struct frames *frames,
                        struct profile *out, uint32_t *ids, struct err *err) {
    SCOPED(restorer_deinit) struct restorer restorer = {
        .tables = tables, .from = &from->stacks, .frames = frames, .out = &out->stacks};
    if (!(restorer.indexes = calloc(from->stacks.modules.len + 1, sizeof *restorer.indexes)))
        return err_nomem(err);
    if (!copy_locations(&from->stacks, &out->stacks, err))
        return false;
    const uint64_t *samples = from->columns[FIELD_SAMPLES];
    for (size_t i = 0; i < from->rows; i++) {
        struct stack stack = stack_table_stack(&from->stacks, i);
        if (!(samples && samples[i] ? restore_stack(&restorer, stack, &ids[i], err)
                                    : stack_table_add_stack(&out->stacks, stack, &ids[i], err)))
            return false;
    }
    if (!profile_extend(out, from->fields, err))
        return false;
    FOR_EACH_FIELD (field, from->fields)
        for (size_t i = 0; i < from->rows; i++)
            out->columns[field][ids[i]] = field_combine(field, out->columns[field][ids[i]], from->columns[field][i]);
    return true;
}
