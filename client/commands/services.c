#include "client/answer.h"
#include "client/chart.h"
#include "client/command.h"

static void print_names(const json_t *answer) {
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(answer, "services"), i, row) {
        text_put_escaped(json_text_at(row, "service"), stdout);
        putchar('\n');
    }
}

static bool show_services(const struct invocation *invocation, const json_t *answer, struct err *err) {
    if (params_switch(&invocation->options, "names")) {
        print_names(answer);
        return true;
    }
    static const struct column columns[] = {
        {"SERVICE", COLUMN_TEXT},
        {"SHARD", COLUMN_TEXT},
        {"PROFILES", COLUMN_NUMBER},
        {"PROCESSES", COLUMN_NUMBER},
        {"NEWEST", COLUMN_TEXT},
        {"IN USE", COLUMN_NUMBER},
        {"RESIDENT", COLUMN_NUMBER},
        {"VANISHED", COLUMN_NUMBER},
        {"TREND", COLUMN_PATH},
        {"SOURCES", COLUMN_NOTE},
        {0},
    };
    SCOPED(table_deinit) struct table table = {.columns = columns};
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(answer, "services"), i, row) {
        const json_t *values = json_object_get(json_object_get(row, "trend"), "values");
        table_text(&table, json_text_at(row, "service"));
        table_text(&table, json_text_at(row, "shard"));
        table_count(&table, json_u64_at(row, "profiles"));
        table_count(&table, json_u64_at(row, "processes"));
        table_time(&table, json_text_at(row, "last_time"));
        answer_put_bytes(&table, row, "inuse_bytes");
        answer_put_bytes(&table, row, "resident_bytes");
        table_text(&table, json_u64_at(row, "vanished") ? text_of_count(json_u64_at(row, "vanished")).s : "");
        table_style(&table, json_u64_at(row, "out_of_memory") ? STYLE_BAD : STYLE_WARN);
        chart_put_trend(&table, json_array_size(values) > 1 ? values : NULL);
        answer_put_words(&table, json_object_get(row, "sources"));
    }
    return table_print(&table, err);
}

const struct command command_services = {
    .name = "services",
    .group = GROUP_ASK,
    .summary = "list the services that have profiles",
    .details = "The trend covers up to a week before a service's newest profile. It is of the bytes in use if the "
               "service reports them, else of the bytes allocated. IN USE is the total of `top`: that at the service's "
               "newest report, or the mean over a range. VANISHED counts the processes that ended without an exit.",
    .example = "memprofctl services --since 1d",
    .query = "services",
    .show = show_services,
};
