#include "client/answer.h"
#include "client/command.h"

#include <inttypes.h>

static void put_state(struct table *table, const json_t *row) {
    const char *state = json_text_at(row, "state");
    bool out_of_memory = json_is_true(json_object_get(row, "out_of_memory"));
    uint64_t dropped = json_u64_at(row, "dropped");
    table_printf(table, "%s%s%s%s", state, out_of_memory ? " (killed for memory)" : "", *state && dropped ? ", " : "",
                 dropped ? text_of_items(dropped, "dropped", "dropped").s : "");
    if (strcmp(state, "vanished") == 0)
        table_style(table, STYLE_BAD);
    else
        table_style(table, dropped ? STYLE_WARN : STYLE_DIM);
}

static void put_parent(struct table *table, const json_t *row) {
    if (json_u64_at(row, "parent_pid"))
        table_printf(table, "%" PRIu64, json_u64_at(row, "parent_pid"));
    else
        table_text(table, "");
}

static bool show_processes(const struct invocation *invocation, const json_t *answer, struct err *err) {
    static const struct column columns[] = {
        {"SERVICE", COLUMN_TEXT},    {"PROCESS", COLUMN_TEXT},
        {"PARENT", COLUMN_NUMBER},   {"STATE", COLUMN_TEXT},
        {"RESIDENT", COLUMN_NUMBER}, {"LIMIT", COLUMN_NUMBER},
        {"USED", COLUMN_NUMBER},     {"IN USE", COLUMN_NUMBER},
        {"MAPPED", COLUMN_NUMBER},   {"PROFILES", COLUMN_NUMBER},
        {"NEWEST", COLUMN_TEXT},     {"LABELS", COLUMN_NOTE},
        {"COMMAND", COLUMN_NOTE},    {0},
    };
    SCOPED(table_deinit) struct table table = {.columns = columns};
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(answer, "processes"), i, row) {
        double ratio = json_number_at(row, "limit_ratio");
        uint64_t mapped = json_u64_at(json_object_get(row, "totals"), "mapped_bytes");
        table_text(&table, params_get(&invocation->options, "service") ? "" : json_text_at(row, "service"));
        table_text(&table, json_text_at(row, "process"));
        put_parent(&table, row);
        put_state(&table, row);
        answer_put_bytes(&table, row, "resident_bytes");
        answer_put_bytes(&table, row, "limit_bytes");
        table_percent(&table, ratio, ratio > 0);
        answer_put_total(&table, row, "inuse_bytes");
        table_text(&table, mapped ? text_of_bytes((double)mapped).s : "");
        table_count(&table, json_u64_at(row, "profiles"));
        table_time(&table, json_text_at(row, "last_time"));
        answer_put_words(&table, json_object_get(row, "labels"));
        table_text(&table, json_text_at(row, "command"));
    }
    return table_print(&table, err) && answer_print_rest(i, json_u64_at(answer, "row_count"), err);
}

const struct command command_processes = {
    .name = "processes",
    .group = GROUP_ASK,
    .summary = "list the processes, the largest first, with their state",
    .details = "The sizes and labels are those of a process's last profile. A process has vanished if it ended without "
               "an exit, as when it is killed. To see what it held then: memprofctl top --process ID --profile last",
    .example = "memprofctl processes --service shop --state vanished",
    .query = "processes",
    .show = show_processes,
};
