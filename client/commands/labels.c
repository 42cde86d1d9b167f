#include "client/answer.h"
#include "client/command.h"

static bool show_labels(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation;
    static const struct column columns[] = {
        {"KEY", COLUMN_TEXT}, {"VALUE", COLUMN_NOTE}, {"PROFILES", COLUMN_NUMBER}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    size_t i, j;
    const json_t *label, *value;
    json_array_foreach (json_object_get(answer, "labels"), i, label) {
        json_array_foreach (json_object_get(label, "values"), j, value) {
            table_text(&table, json_text_at(label, "key"));
            table_style(&table, j ? STYLE_DIM : STYLE_PLAIN);
            table_text(&table, json_text_at(value, "value"));
            table_count(&table, json_u64_at(value, "profiles"));
        }
    }
    if (!i && !answer_is_empty(answer))
        command_say("the selected profiles have no labels; push gives them with --label KEY=VALUE");
    return table_print(&table, err);
}

const struct command command_labels = {
    .name = "labels",
    .group = GROUP_ASK,
    .summary = "list the labels and their values",
    .example = "memprofctl labels --service shop --since 7d",
    .query = "labels",
    .show = show_labels,
};
