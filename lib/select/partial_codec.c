/* A partial is its coverage and its periods; then the modules and the locations; and for each stack its locations and
 * its values. */
#include "lib/select/partial.h"

void code_coverage(struct coder *c, struct coverage *coverage) {
    CODE(c, coverage->profiles, UINT64_MAX);
    CODE(c, coverage->processes, UINT64_MAX);
    code_time(c, &coverage->first_ms);
    code_time(c, &coverage->last_ms);
    coder_require(c,
                  !coverage->profiles || (coverage->first_ms != TIME_NONE && coverage->first_ms <= coverage->last_ms));
    code_time(c, &coverage->moment_ms);
    CODE(c, coverage->fields, FIELDS_ALL | TOTALS_MEMORY);
    CODE(c, coverage->sources, SOURCE_BIT(SOURCE_COUNT) - 1);
    CODE(c, coverage->coarse, true);
    code_real(c, &coverage->standing);
}

static void code_module(struct coder *c, struct module *module) {
    code_build_id(c, &module->build_id);
    code_text(c, &module->path);
}

static void code_location(struct coder *c, struct location *location, size_t modules) {
    CODE(c, location->kind, LOCATION_MARK);
    location->module = (uint32_t)code_number(c, (uint32_t)(location->module + 1), modules) - 1;
    CODE(c, location->address, UINT64_MAX);
    code_text(c, &location->function);
    code_text(c, &location->file);
    CODE(c, location->line, UINT32_MAX);
    CODE(c, location->column, UINT32_MAX);
    CODE(c, location->inlined, true);
}

static void code_values(struct coder *c, struct partial *partial, size_t row) {
    FOR_EACH_FIELD (field, partial->profile.fields & ~FIELDS_GAUGE)
        CODE(c, partial->profile.columns[field][row], UINT64_MAX);
    FOR_EACH_FIELD (field, partial->profile.fields & FIELDS_GAUGE)
        code_wide(c, &partial->weighted[field].at[row]);
}

void partial_write(struct coder *c, struct partial *partial) {
    const struct stack_table *table = &partial->profile.stacks;
    code_number(c, partial->profile.fields, FIELDS_ALL);
    code_coverage(c, &partial->coverage);
    code_real(c, &partial->stood_ms);
    periods_write(c, &partial->standing);
    code_count(c, table->modules.len);
    for (size_t i = 0; i < table->modules.len; i++)
        code_module(c, &table->modules.at[i]);
    code_count(c, table->locations.len);
    for (size_t i = 0; i < table->locations.len; i++)
        code_location(c, &table->locations.at[i], table->modules.len);
    code_count(c, partial->profile.rows);
    for (size_t row = 0; row < partial->profile.rows; row++) {
        struct stack stack = stack_table_stack(table, row);
        code_count(c, stack.depth);
        for (size_t i = 0; i < stack.depth; i++)
            code_number(c, stack.locations[i], UINT32_MAX);
        code_values(c, partial, row);
    }
}

/* Each is new to the table, so ids stay as they were. */
static bool read_locations(struct coder *c, struct stack_table *table, struct err *err) {
    uint32_t id;
    for (size_t left = code_count(c, 0); left > 0 && !c->failed; left--) {
        struct module module = {0};
        code_module(c, &module);
        if (!stack_table_add_module(table, &module.build_id, module.path, &id, err))
            return false;
    }
    for (size_t left = code_count(c, 0); left > 0 && !c->failed; left--) {
        struct location location = {0};
        code_location(c, &location, table->modules.len);
        if (!stack_table_add_location(table, &location, &id, err))
            return false;
    }
    return true;
}

static bool read_stack(struct coder *c, struct partial *out, struct err *err) {
    struct stack_table *table = &out->profile.stacks;
    uint32_t locations[STACK_MAX_DEPTH], id;
    size_t depth = code_number(c, 0, STACK_MAX_DEPTH);
    for (size_t i = 0; i < depth; i++)
        if (!coder_require(c, (locations[i] = (uint32_t)code_number(c, 0, UINT32_MAX)) < table->locations.len))
            return true;
    if (!stack_table_add_stack(table, (struct stack){locations, depth}, &id, err) || !partial_extend(out, 0, err))
        return false;
    code_values(c, out, id);
    return true;
}

bool partial_read(struct coder *c, struct partial *out, struct err *err) {
    field_set fields = (field_set)code_number(c, 0, FIELDS_ALL);
    code_coverage(c, &out->coverage);
    code_real(c, &out->stood_ms);
    coder_require(c, out->stood_ms >= 0 && out->stood_ms < (double)INT64_MAX);
    if (!periods_read(c, &out->standing, err) || !partial_extend(out, fields, err) ||
        !read_locations(c, &out->profile.stacks, err))
        return false;
    for (size_t left = code_count(c, 0); left > 0 && !c->failed; left--)
        if (!read_stack(c, out, err))
            return false;
    return !c->failed || coder_end(c, err);
}
