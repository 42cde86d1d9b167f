#include "client/answer.h"
#include "client/command.h"

static void put_place(struct table *table, const json_t *row) {
    uint64_t line = json_u64_at(row, "line");
    if (line)
        table_printf(table, "%s:%llu", json_text_at(row, "file"), (unsigned long long)line);
    else
        table_text(table, json_text_at(row, "file"));
}

static bool show_builds(const json_t *builds, struct err *err) {
    static const struct column columns[] = {
        {"BUILD ID", COLUMN_TEXT}, {"BINARY", COLUMN_PATH}, {"SERVICES", COLUMN_NOTE}, {"SOURCE", COLUMN_PATH}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    for (size_t i = 0; i < json_array_size(builds); i++) {
        const json_t *build = json_array_get(builds, i);
        table_text(&table, json_text_at(build, "build_id"));
        table_text(&table, json_text_at(build, "name"));
        answer_put_words(&table, json_object_get(build, "services"));
        put_place(&table, build);
    }
    if (json_array_size(builds))
        putchar('\n');
    return table_print(&table, err);
}

static bool show_lookup(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation;
    static const struct column columns[] = {{"", COLUMN_TEXT}, {"", COLUMN_TEXT}, {0}};
    static const char *const rows[][2] = {{"GUID", "guid"}, {"Name", "name"}, {"Linkage name", "linkage_name"}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        table_text(&table, rows[i][0]);
        table_text(&table, json_text_at(answer, rows[i][1]));
    }
    table_text(&table, "Source");
    put_place(&table, answer);
    return table_print(&table, err) && show_builds(json_object_get(answer, "builds"), err);
}

static bool run_lookup(const struct command *command, const struct invocation *invocation, struct err *err) {
    SCOPED(params_deinit) struct params extra = {0};
    json_auto_t *answer = NULL;
    if (invocation->operands.len + (params_get(&invocation->options, "guid") != NULL) != 1)
        return err_set(err, ERR_USAGE, "give one GUID");
    return (!invocation->operands.len || params_add(&extra, "guid", invocation->operands.at[0], err)) &&
           command_ask(command, invocation, &extra, NULL, &answer, err) &&
           command_print(command, invocation, answer, err);
}

const struct command command_lookup = {
    .name = "lookup",
    .group = GROUP_ASK,
    .summary = "give the name, file and builds of a function's GUID",
    .details = "The GUID is in hex with 0x, or in decimal, as LLVM's tools print it. A linkage name in its place gives "
               "that function's GUID. Functions are sought in the stacks of the selected profiles.",
    .operands = "GUID",
    .example = "memprofctl lookup 0xdb956436e78dd5fa",
    .query = "lookup",
    .run = run_lookup,
    .show = show_lookup,
};
