#include "lib/export/anchors.h"

#include "lib/export/call_tables.h"

enum { NO_SUCH_LINE = 0xffff };

struct anchoring {
    struct memprof *memprof;
    struct call_tables tables;
    VEC(const struct call_table *) described; /* of the lead builds */
    struct key_set groups;                    /* hashes of caller and callee, numbered as in `pairs` */
    VEC(struct source_call) pairs;
    struct key_set sites;  /* the stacks of allocation sites */
    struct key_set leaves; /* their innermost frames, by place_of() */
    bool changed;
};

static void anchoring_deinit(struct anchoring *job) {
    call_tables_deinit(&job->tables);
    vec_deinit(&job->described);
    key_set_deinit(&job->groups);
    vec_deinit(&job->pairs);
    key_set_deinit(&job->sites);
    key_set_deinit(&job->leaves);
}

static uint64_t group_of(uint64_t caller, uint64_t callee) {
    return hash_integer(caller) + callee;
}

static uint64_t place_of(struct memprof_frame frame) {
    frame.inlined = false;
    return memprof_frame_hash(&frame).value;
}

static bool note_group(struct anchoring *job, uint64_t caller, uint64_t callee, struct err *err) {
    uint32_t id;
    return key_set_add(&job->groups, group_of(caller, callee), &id, err) &&
           (id < job->pairs.len || vec_push(&job->pairs, (struct source_call){caller, callee, 0, 0}) || err_nomem(err));
}

/* By info id. Each info is judged once, as many records share it. */
static bool find_cold(const struct memprof *memprof, const struct params *params, bool *is_cold, struct err *err) {
    struct hint_thresholds thresholds = HINT_THRESHOLDS_INIT;
    if (!hint_thresholds_read(&thresholds, params, err))
        return false;
    for (struct memprof_info_id info = {0}; info.index < memprof->info_words.len;
         info = memprof_next_info(memprof, info))
        is_cold[info.index] = hint_classify(&thresholds, memprof_averages(memprof, info)) == HINT_COLD;
    return true;
}

static bool find_groups(struct anchoring *job, const struct export_input *input, struct err *err) {
    const struct memprof *memprof = job->memprof;
    bool is_sampled = profile_total(input->profile, FIELD_SAMPLES) > 0;
    SCOPED(free_scoped) bool *visited = calloc(memprof->stacks.len + 1, sizeof *visited);
    SCOPED(free_scoped) bool *is_cold = calloc(memprof->info_words.len + 1, sizeof *is_cold);
    if (!((visited && is_cold) || err_nomem(err)) || !find_cold(memprof, input->params, is_cold, err))
        return false;
    bool has_any = is_sampled || memchr(is_cold, true, memprof->info_words.len);
    for (size_t i = 0; has_any && i < memprof->allocs.len; i++) {
        struct memprof_stack_id at = memprof->allocs.at[i].stack, callers;
        if (!is_sampled && !is_cold[memprof->allocs.at[i].info.index])
            continue;
        if (!note_group(job, memprof_leaf(memprof, at)->guid, CALLEE_NEW, err))
            return false;
        for (; !visited[at.index] && (callers = memprof_callers(memprof, at)).index; at = callers) {
            visited[at.index] = true;
            if (!note_group(job, memprof_leaf(memprof, callers)->guid, memprof_leaf(memprof, at)->guid, err))
                return false;
        }
    }
    return true;
}

static bool load_tables(struct anchoring *job, const struct export_input *input, struct err *err) {
    const struct stack_table *stacks = &input->profile->stacks;
    SCOPED(key_set_deinit) struct key_set modules = {0};
    for (uint32_t id = 0, number; id < stacks->locations.len; id++) {
        const struct call_table *table;
        if (!location_has_dwarf(stacks, input->frames, id) ||
            (input->frames->calls && input->frames->calls[id].is_mapped))
            continue;
        uint32_t module = stacks->locations.at[id].module;
        if (!key_set_add(&modules, module, &number, err) ||
            (number == job->described.len &&
             !(call_tables_get(&job->tables, &stacks->modules.at[module], &table, err) &&
               (vec_push(&job->described, table) || err_nomem(err)))))
            return false;
    }
    return true;
}

static bool add_placeholder(struct anchoring *job, struct memprof_stack_id *stack, struct err *err) {
    struct memprof_frame_id id;
    job->changed = true;
    return memprof_add_frame(job->memprof, &(struct memprof_frame){.guid = MEMPROF_PLACEHOLDER_GUID}, &id, err) &&
           memprof_extend_stack(job->memprof, *stack, &id, 1, stack, err);
}

static bool passes_for_new(const struct anchoring *job, const struct memprof_frame *leaf) {
    bool function_calls_new = false;
    for (size_t i = 0; i < job->described.len; i++) {
        struct source_calls calls = source_calls_to(call_table_calls_of(job->described.at[i], leaf->guid), CALLEE_NEW);
        if (source_calls_at(calls, leaf->line_offset, leaf->column))
            return false;
        function_calls_new |= calls.count && call_table_read_code(job->described.at[i]);
    }
    return function_calls_new;
}

/* Sites are many and their leaves few, so each leaf is looked at once. */
static bool check_leaves(struct anchoring *job, struct err *err) {
    enum { UNSEEN, STAYS, NEEDS_PLACEHOLDER };
    SCOPED(free_scoped) uint8_t *verdicts = calloc(job->memprof->frames.len + 1, sizeof *verdicts);
    if (!verdicts)
        return err_nomem(err);
    for (size_t i = 0; i < job->memprof->allocs.len; i++) {
        struct memprof_stack_id *stack = &job->memprof->allocs.at[i].stack;
        struct memprof_frame leaf = *memprof_leaf(job->memprof, *stack);
        uint8_t *verdict = &verdicts[job->memprof->stacks.at[stack->index].leaf.index];
        uint32_t id;
        if (*verdict == UNSEEN) {
            bool matters = key_set_find(&job->groups, group_of(leaf.guid, CALLEE_NEW)) != ID_NONE;
            if (matters && !key_set_add(&job->leaves, place_of(leaf), &id, err))
                return false;
            *verdict = matters && passes_for_new(job, &leaf) ? NEEDS_PLACEHOLDER : STAYS;
        }
        if ((*verdict == NEEDS_PLACEHOLDER && !add_placeholder(job, stack, err)) ||
            (leaf.guid == MEMPROF_PLACEHOLDER_GUID && !key_set_add(&job->sites, stack->index, &id, err)))
            return false;
    }
    return true;
}

/* The caller's own record holds it, and also where another record shows that call already, so that a profile of some
 * functions keeps it. */
static bool add_anchor(struct anchoring *job, const struct source_call *call, struct err *err) {
    struct memprof *memprof = job->memprof;
    const struct memprof_frame frames[] = {{call->callee, NO_SUCH_LINE, 0, false},
                                           {call->caller, call->line_offset, call->column, false}};
    struct memprof_frame_id ids[COUNT_OF(frames)];
    struct memprof_stack_id stack;
    struct memprof_info_id info;
    size_t first = call->callee == CALLEE_NEW, known = job->sites.keys.len;
    uint32_t id, record;
    if (first && key_set_find(&job->leaves, place_of(frames[1])) != ID_NONE)
        return true;
    for (size_t i = first; i < COUNT_OF(frames); i++)
        if (!memprof_add_frame(memprof, &frames[i], &ids[i], err))
            return false;
    job->changed = true;
    return memprof_add_stack(memprof, ids + first, COUNT_OF(frames) - first, &stack, err) &&
           (first || add_placeholder(job, &stack, err)) && key_set_add(&job->sites, stack.index, &id, err) &&
           (id < known || (memprof_add_record(memprof, call->caller, &record, err) &&
                           memprof_add_info(memprof, memprof->schema, &(struct memprof_info){0}, &info, err) &&
                           memprof_add_alloc_site(memprof, record, stack, info, err)));
}

static bool add_anchors(struct anchoring *job, const struct call_table *table, struct err *err) {
    for (const struct source_call *pair = job->pairs.at; pair < vec_end(&job->pairs); pair++) {
        struct source_calls calls = source_calls_to(call_table_calls_of(table, pair->caller), pair->callee);
        for (size_t i = 0; calls.count > 1 && i < calls.count; i++)
            if (!add_anchor(job, &calls.at[i], err))
                return false;
    }
    return true;
}

bool anchors_complete(const struct export_input *input, struct memprof *memprof, struct err *err) {
    SCOPED(anchoring_deinit) struct anchoring job = {
        .memprof = memprof, .tables = {.symbols = input->symbols, .cancelled = input->cancelled}};
    if (!find_groups(&job, input, err))
        return false;
    if (!job.pairs.len || !input->symbols)
        return true;
    if (!load_tables(&job, input, err) || !check_leaves(&job, err))
        return false;
    for (size_t i = 0; i < job.described.len; i++)
        if (!add_anchors(&job, job.described.at[i], err))
            return false;
    return !job.changed || memprof_sort(memprof, err);
}
