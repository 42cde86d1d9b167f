#include "client/answer.h"
#include "client/chart.h"
#include "client/command.h"

static bool print_leak(const json_t *row, bool whole_stacks, struct err *err) {
    static const struct column columns[] = {{"", COLUMN_TEXT}, {"", COLUMN_TEXT}, {"", COLUMN_TEXT},
                                            {"", COLUMN_TEXT}, {"", COLUMN_NOTE}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    double rate = json_number_at(row, "bytes_per_hour");
    uint64_t others = json_u64_at(row, "processes") - 1;
    table_printf(&table, "+%s", text_of_bytes(json_number_at(row, "growth_bytes")).s);
    table_style(&table, STYLE_BAD);
    chart_put_trend(&table, json_object_get(row, "trend"));
    table_printf(&table, "%s%s", rate > 0 ? text_of_bytes(rate).s : "", rate > 0 ? "/h" : "");
    table_printf(&table, "now %s", text_of_bytes(json_number_at(row, "bytes")).s);
    table_printf(&table, "in %s%s%s", json_text_at(row, "process"), others ? " and " : "",
                 others ? text_of_items(others, "other", "others").s : "");
    table_style(&table, STYLE_DIM);
    putchar('\n');
    return table_print(&table, err) && answer_print_frames(row, whole_stacks, err);
}

static bool show_leaks(const struct invocation *invocation, const json_t *answer, struct err *err) {
    uint64_t examined = json_u64_at(answer, "processes_examined"), count = json_u64_at(answer, "row_count");
    if (!examined)
        return true;
    struct short_text processes = text_of_items(examined, "process", "processes");
    if (!(count ? table_line(STYLE_BOLD, err, "%s steadily in %s, by %s in all",
                             text_of_items(count, "stack grows", "stacks grow").s, processes.s,
                             text_of_bytes(json_number_at(answer, "growth_bytes")).s)
                : table_line(STYLE_GOOD, err, "No stack grows steadily in %s.", processes.s)) ||
        !answer_print_selection("", json_object_get(answer, "selection"), err))
        return false;
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(answer, "rows"), i, row)
        if (!print_leak(row, params_switch(&invocation->options, "whole-stacks"), err))
            return false;
    return answer_print_rest(i, count, err);
}

const struct command command_leaks = {
    .name = "leaks",
    .group = GROUP_ASK,
    .summary = "find the stacks whose memory grows steadily while a process runs",
    .details = "It needs at least three in-use reports of one process. A stack counts if it rises in each third of the "
               "selected part of the process's life and is not levelling off, so a cache that fills once does not.",
    .example = "memprofctl leaks --service shop --since 1d",
    .query = "leaks",
    .options = {stack_options},
    .show = show_leaks,
};
