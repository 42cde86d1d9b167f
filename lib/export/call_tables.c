#include "lib/export/call_tables.h"

void call_tables_deinit(struct call_tables *tables) {
    for (size_t i = 0; i < tables->tables.len; i++) {
        call_table_deinit(tables->tables.at[i]);
        free(tables->tables.at[i]);
    }
    vec_deinit(&tables->tables);
    string_set_deinit(&tables->build_ids);
    key_set_deinit(&tables->tail_callees);
}

static bool note_tail_callees(struct call_tables *tables, const struct call_table *table, struct err *err) {
    uint32_t id;
    for (size_t i = 0; i < table->instructions.len; i++)
        if (table->instructions.at[i].flags & CALL_TAIL &&
            !key_set_add(&tables->tail_callees, table->instructions.at[i].callee, &id, err))
            return false;
    return true;
}

bool call_tables_get(struct call_tables *tables, const struct module *module, const struct call_table **out,
                     struct err *err) {
    uint32_t id;
    if (!string_set_add(&tables->build_ids, &module->build_id, sizeof module->build_id, &id, err))
        return false;
    if (id == tables->tables.len) {
        if (!vec_reserve(&tables->tables, 1) || !(tables->tables.at[id] = calloc(1, sizeof **out)))
            return err_nomem(err);
        tables->tables.len++;
        if (!call_table_load(tables->symbols, &module->build_id, tables->cancelled, tables->tables.at[id], err) ||
            !note_tail_callees(tables, tables->tables.at[id], err))
            return false;
    }
    *out = tables->tables.at[id];
    return true;
}

bool call_facts_prepare(const struct stack_table *stacks, struct frames *frames, struct err *err) {
    if (!frames->calls)
        frames->calls = calloc(stacks->locations.len + 1, sizeof *frames->calls);
    return frames->calls || err_nomem(err);
}

bool call_facts_find(struct call_tables *tables, const struct stack_table *stacks, struct frames *frames,
                     struct err *err) {
    if (!call_facts_prepare(stacks, frames, err))
        return false;
    for (uint32_t id = 0; id < stacks->locations.len; id++) {
        const struct location *location = &stacks->locations.at[id];
        const struct call_table *table;
        if (!location_has_dwarf(stacks, frames, id))
            continue;
        if (!call_tables_get(tables, &stacks->modules.at[location->module], &table, err))
            return false;
        const struct call_instruction *call = call_table_instruction(table, location->address);
        const struct function_body *body = call_table_body(table, location_body_guid(frames, id));
        struct call_facts *facts = &frames->calls[id];
        facts->function_bytes = body ? body->code_bytes : 0;
        facts->in_local_function = body && body->is_local;
        facts->in_tail_callee = body && key_set_find(&tables->tail_callees, body->guid) != ID_NONE;
        facts->flags = (call ? (unsigned)call->flags : 0) | (call_table_read_code(table) ? CALL_CODE_READ : 0);
        facts->callee = call ? call->callee : 0;
        if (facts->callee && call_table_body(table, facts->callee))
            facts->flags |= CALL_TO_OWN_FUNCTION;
    }
    return true;
}
