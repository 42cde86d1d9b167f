#include "client/answer.h"
#include "client/command.h"

static void put_state(struct table *table, const json_t *row) {
    bool exited = json_is_true(json_object_get(row, "exited"));
    uint64_t dropped = json_u64_at(row, "dropped");
    table_printf(table, "%s%s%s", exited ? "exited" : "", exited && dropped ? ", " : "",
                 dropped ? text_of_items(dropped, "dropped", "dropped").s : "");
    table_style(table, dropped ? STYLE_WARN : STYLE_DIM);
}

static bool show_processes(const struct invocation *invocation, const json_t *answer, struct err *err) {
    static const struct column columns[] = {
        {"SERVICE", COLUMN_TEXT},  {"PROCESS", COLUMN_TEXT}, {"PROFILES", COLUMN_NUMBER}, {"NEWEST", COLUMN_TEXT},
        {"IN USE", COLUMN_NUMBER}, {"STATE", COLUMN_TEXT},   {"LABELS", COLUMN_NOTE},     {0},
    };
    SCOPED(table_deinit) struct table table = {.columns = columns};
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(answer, "processes"), i, row) {
        table_text(&table, params_get(&invocation->options, "service") ? "" : json_text_at(row, "service"));
        table_text(&table, json_text_at(row, "process"));
        table_count(&table, json_u64_at(row, "profiles"));
        table_time(&table, json_text_at(row, "last_time"));
        answer_put_total(&table, row, "inuse_bytes");
        put_state(&table, row);
        answer_put_words(&table, json_object_get(row, "labels"));
    }
    return table_print(&table, err) &&
           answer_print_rest(i, json_u64_at(json_object_get(answer, "selection"), "processes"), err);
}

const struct command command_processes = {
    .name = "processes",
    .group = GROUP_ASK,
    .summary = "list the processes, newest first",
    .details = "IN USE and LABELS are those of a process's last profile. To see what grew before a process was killed: "
               "memprofctl diff --process ID --profile last --base-profile first",
    .example = "memprofctl processes --service shop --where host=web-7",
    .query = "processes",
    .show = show_processes,
};
