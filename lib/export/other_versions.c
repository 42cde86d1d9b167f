#include "lib/export/other_versions.h"

static bool are_equal(struct source_calls a, struct source_calls b) {
    return a.count && a.count == b.count && memcmp(a.at, b.at, a.count * sizeof *a.at) == 0;
}

/* Several calls of one function are told apart by their order alone, so each must also have kept its column. */
static bool correspond(struct source_calls old, struct source_calls new) {
    for (size_t i = 0; old.count > 1 && i < old.count && i < new.count; i++)
        if (old.at[i].column != new.at[i].column)
            return false;
    return old.count == new.count;
}

/* Whether no line has come or gone above the call, as the calls of some function further down have not moved. */
static bool is_pinned(struct source_calls old, struct source_calls new, const struct source_call *call) {
    for (size_t i = 0; i < old.count; i++)
        if (old.at[i].line_offset > call->line_offset &&
            are_equal(source_calls_to(old, old.at[i].callee), source_calls_to(new, old.at[i].callee)))
            return true;
    return false;
}

/* A frame without a line matches nothing in any version. */
static bool map_frame(const struct call_table *from, const struct call_table *lead, struct frame *frame) {
    struct source_calls old = call_table_calls_of(from, frame->guid), new = call_table_calls_of(lead, frame->guid);
    if (call_table_has_source(lead, frame) || !frame->line || are_equal(old, new))
        return true;
    const struct source_call *call = source_calls_at(old, frame->line_offset, frame->column);
    if (!call)
        return false;
    struct source_calls old_alike = source_calls_to(old, call->callee), new_alike = source_calls_to(new, call->callee);
    if (!correspond(old_alike, new_alike))
        return source_calls_at(new_alike, call->line_offset, call->column) && is_pinned(old, new, call);
    const struct source_call *moved = &new_alike.at[call - old_alike.at];
    frame->line += moved->line_offset - call->line_offset;
    frame->line_offset = moved->line_offset;
    frame->column = moved->column;
    return true;
}

static bool map_address(struct call_tables *tables, const struct stack_table *stacks, uint32_t lead_module,
                        struct frames *frames, uint32_t id, struct err *err) {
    const struct call_table *own, *lead;
    if (!call_tables_get(tables, &stacks->modules.at[stacks->locations.at[id].module], &own, err) ||
        !call_tables_get(tables, &stacks->modules.at[lead_module], &lead, err) ||
        !call_facts_prepare(stacks, frames, err))
        return false;
    struct frame_chain chain = frames_at(frames, id);
    frames->calls[id].is_mapped = true;
    for (size_t i = 0; i < chain.count; i++)
        frames->calls[id].stale |= !map_frame(own, lead, &frames->items.at[chain.frames + i - frames->items.at]);
    return true;
}

static bool check_import(struct call_tables *tables, const struct stack_table *stacks, const uint32_t *leads,
                         struct frames *frames, uint32_t id, struct err *err) {
    const struct location *frame = &stacks->locations.at[id];
    bool has_function = false;
    for (uint32_t module = 0; frame->column && module < stacks->modules.len; module++) {
        const struct call_table *table;
        if (leads[module] != module || frames->modules.at[module].quality < SYMBOLS_PARTIAL)
            continue;
        if (!call_tables_get(tables, &stacks->modules.at[module], &table, err))
            return false;
        struct source_calls calls = call_table_calls_of(table, frame->address);
        if (source_calls_at(calls, frame->line, frame->column))
            return true;
        has_function |= calls.count && call_table_read_code(table);
    }
    return !has_function || (call_facts_prepare(stacks, frames, err) && (frames->calls[id].stale = true));
}

bool other_versions_map(struct call_tables *tables, const struct stack_table *stacks, const uint32_t *leads,
                        struct frames *frames, struct err *err) {
    for (uint32_t id = 0; id < stacks->locations.len; id++) {
        const struct location *location = &stacks->locations.at[id];
        if (location->kind == LOCATION_FRAME && !check_import(tables, stacks, leads, frames, id, err))
            return false;
        if (location_has_dwarf(stacks, frames, id) && leads[location->module] != location->module &&
            !map_address(tables, stacks, leads[location->module], frames, id, err))
            return false;
    }
    return true;
}
