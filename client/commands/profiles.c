#include "client/answer.h"
#include "client/command.h"

#include <inttypes.h>

static bool show_profiles(const struct invocation *invocation, const json_t *answer, struct err *err) {
    static const struct column columns[] = {
        {"ID", COLUMN_NUMBER},        {"TIME", COLUMN_TEXT},
        {"SERVICE", COLUMN_TEXT},     {"PROCESS", COLUMN_TEXT},
        {"SOURCE", COLUMN_TEXT},      {"STACKS", COLUMN_NUMBER},
        {"ALLOCATED", COLUMN_NUMBER}, {"IN USE", COLUMN_NUMBER},
        {"LABELS", COLUMN_NOTE},      {0},
    };
    SCOPED(table_deinit) struct table table = {.columns = columns};
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(answer, "profiles"), i, row) {
        table_printf(&table, "%" PRIu64, json_u64_at(row, "id"));
        table_time(&table, json_text_at(row, "time"));
        table_text(&table, params_get(&invocation->options, "service") ? "" : json_text_at(row, "service"));
        table_text(&table, params_get(&invocation->options, "process") ? "" : json_text_at(row, "process"));
        table_text(&table, json_text_at(row, "source"));
        table_count(&table, json_u64_at(row, "stacks"));
        answer_put_total(&table, row, "alloc_bytes");
        answer_put_total(&table, row, "inuse_bytes");
        answer_put_words(&table, json_object_get(row, "labels"));
    }
    return table_print(&table, err) &&
           answer_print_rest(i, json_u64_at(json_object_get(answer, "selection"), "profiles"), err);
}

const struct command command_profiles = {
    .name = "profiles",
    .group = GROUP_ASK,
    .summary = "list the profiles, newest first",
    .details = "The totals are as each profile reported them, so a counter runs from the start of its process. Other "
               "commands take an ID as --profile, and diff also as --base-profile.",
    .example = "memprofctl profiles --service shop --process web-7/4711",
    .query = "profiles",
    .show = show_profiles,
};
