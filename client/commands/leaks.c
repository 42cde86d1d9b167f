#include "client/answer.h"
#include "client/chart.h"
#include "client/command.h"
#include "lib/base/times.h"

enum { LEAKERS_SHOWN = 3 };

static void put_outlook(struct table *table, const json_t *leaker) {
    const json_t *hours = json_object_get(leaker, "hours_to_limit");
    const char *state = json_text_at(leaker, "state");
    if (json_is_number(hours))
        table_printf(table, "reaches its limit of %s in %s", text_of_bytes(json_number_at(leaker, "limit_bytes")).s,
                     text_of_duration(json_number_value(hours) * HOUR_MS).s);
    else
        table_text(table, strcmp(state, "running") == 0 ? "" : state);
    table_style(table, json_is_number(hours) ? STYLE_WARN : STYLE_DIM);
}

static bool print_leakers(const json_t *row, struct err *err) {
    static const struct column columns[] = {
        {"", COLUMN_TEXT}, {"", COLUMN_NUMBER}, {"", COLUMN_TEXT}, {"", COLUMN_NOTE}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    const json_t *leakers = json_object_get(row, "leakers");
    size_t shown = 0;
    for (; shown < LEAKERS_SHOWN && shown < json_array_size(leakers); shown++) {
        const json_t *leaker = json_array_get(leakers, shown);
        table_printf(&table, "  %s", json_text_at(leaker, "process"));
        table_printf(&table, "%s/h", text_of_bytes(json_number_at(leaker, "bytes_per_hour")).s);
        table_printf(&table, "since %s", text_of_answer_time(json_text_at(leaker, "since")).s);
        put_outlook(&table, leaker);
    }
    uint64_t all = json_u64_at(row, "processes");
    return table_print(&table, err) &&
           (all <= shown || table_line(STYLE_DIM, err, "  and %s more", text_of_count(all - shown).s));
}

static bool print_leak(const json_t *row, bool whole_stacks, struct err *err) {
    static const struct column columns[] = {{"", COLUMN_TEXT}, {"", COLUMN_TEXT}, {"", COLUMN_NOTE}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    bool is_mapped = strcmp(json_text_at(row, "metric"), "mapped_bytes") == 0;
    table_printf(&table, "+%s%s", text_of_bytes(json_number_at(row, "growth_bytes")).s, is_mapped ? " mapped" : "");
    table_style(&table, STYLE_BAD);
    chart_put_trend(&table, json_object_get(row, "trend"));
    table_printf(&table, "to %s, in %s", text_of_bytes(json_number_at(row, "bytes")).s,
                 text_of_many(json_u64_at(row, "processes"), "process").s);
    putchar('\n');
    return table_print(&table, err) && print_leakers(row, err) && answer_print_frames(row, whole_stacks, err);
}

static bool show_leaks(const struct invocation *invocation, const json_t *answer, struct err *err) {
    uint64_t examined = json_u64_at(answer, "processes_examined"), count = json_u64_at(answer, "row_count");
    if (!examined)
        return true;
    struct short_text processes = text_of_many(examined, "process");
    if (!(count ? table_line(STYLE_BOLD, err, "%s steadily, in %s of %s examined, by %s in all",
                             text_of_items(count, "stack grows", "stacks grow").s,
                             text_of_count(json_u64_at(answer, "processes_leaking")).s, processes.s,
                             text_of_bytes(json_number_at(answer, "growth_bytes")).s)
                : table_line(STYLE_GOOD, err, "No stack grows steadily in the %s examined.", processes.s)) ||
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
    .summary = "find the stacks whose memory keeps growing while a process runs",
    .details = "It examines the heap and the mappings of every selected process that has at least eight reports. For "
               "each leak it tells since when it grows, how fast, and when that will reach the memory limit. A cache "
               "that levels off, a single step, a daily cycle and a sawtooth are not leaks.",
    .example = "memprofctl leaks --service shop",
    .query = "leaks",
    .options = {stack_options},
    .show = show_leaks,
};
