#include "client/answer.h"
#include "client/command.h"

static struct short_text text_of_change(double change, const char *unit) {
    struct short_text text;
    snprintf(text.s, sizeof text.s, "%s%.38s", change > 0 ? "+" : "", text_of_amount(change, unit).s);
    return text;
}

static struct short_text text_of_ratio(double change, double base) {
    struct short_text text = {"new"};
    if (base > 0 && change == -base)
        return (struct short_text){"gone"};
    if (base > 0 || change == 0)
        snprintf(text.s, sizeof text.s, "%+.1f%%", base > 0 ? 100 * change / base : 0);
    return text;
}

static enum style style_of(double change) {
    return change > 0 ? STYLE_BAD : change < 0 ? STYLE_GOOD : STYLE_DIM;
}

static bool print_change(const char *lead, const json_t *object, double base, double value, const char *unit,
                         struct err *err) {
    double change = json_number_at(object, "change");
    return table_line(STYLE_BOLD, err, "%s%s%s (%s), from %s to %s", lead, text_of_change(change, unit).s,
                      text_of_error(" ", object, "change_error").s, text_of_ratio(change, base).s,
                      text_of_amount(base, unit).s, text_of_amount(value, unit).s);
}

static bool print_heading(const json_t *answer, struct err *err) {
    const char *per = json_text_at(answer, "per");
    struct short_text lead;
    snprintf(lead.s, sizeof lead.s, "%s%s%s: ", json_text_at(answer, "metric"), *per ? " per " : "", per);
    return print_change(lead.s, answer, json_number_at(answer, "base_total"), json_number_at(answer, "total"),
                        json_text_at(answer, "unit"), err) &&
           answer_print_selection("base: ", json_object_get(answer, "base"), err) &&
           answer_print_selection("now:  ", json_object_get(answer, "selection"), err);
}

static bool print_stacks(const json_t *answer, bool whole_stacks, struct err *err) {
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(answer, "rows"), i, row) {
        putchar('\n');
        if (!print_change("", row, json_number_at(row, "base"), json_number_at(row, "value"),
                          json_text_at(answer, "unit"), err) ||
            !answer_print_frames(row, whole_stacks, err))
            return false;
    }
    return true;
}

/* The values that the rows are sorted by are spelled out, and of the others only the change is shown. */
static bool print_rows(const json_t *answer, bool by_cum, struct err *err) {
    const char *unit = json_text_at(answer, "unit");
    const struct column columns[] = {
        {by_cum ? "CUM CHANGE" : "CHANGE", COLUMN_NUMBER},
        {"", COLUMN_NUMBER},
        {"", COLUMN_NUMBER},
        {"BASE", COLUMN_NUMBER},
        {"NOW", COLUMN_NUMBER},
        {by_cum ? "FLAT CHANGE" : "CUM CHANGE", COLUMN_NUMBER},
        answer_name_column(answer),
        {"SOURCE", COLUMN_PATH},
        {0},
    };
    SCOPED(table_deinit) struct table table = {.columns = columns};
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(answer, "rows"), i, row) {
        double change = json_number_at(row, by_cum ? "cum_change" : "change");
        double other = json_number_at(row, by_cum ? "change" : "cum_change");
        double base = json_number_at(row, by_cum ? "base_cum" : "base");
        table_text(&table, text_of_change(change, unit).s);
        table_style(&table, style_of(change));
        table_text(&table, text_of_error("", row, by_cum ? "cum_change_error" : "change_error").s);
        table_style(&table, STYLE_DIM);
        table_text(&table, change != 0 ? text_of_ratio(change, base).s : "");
        table_style(&table, STYLE_DIM);
        table_amount(&table, base, unit);
        table_amount(&table, json_number_at(row, by_cum ? "cum" : "value"), unit);
        table_text(&table, answer_rows_nest(answer) ? text_of_change(other, unit).s : "");
        table_style(&table, style_of(other));
        answer_put_place(&table, answer, row);
    }
    putchar('\n');
    return table_print(&table, err);
}

static bool show_diff(const struct invocation *invocation, const json_t *answer, struct err *err) {
    size_t rows = json_array_size(json_object_get(answer, "rows"));
    const char *sort = params_get(&invocation->options, "sort");
    if (!print_heading(answer, err))
        return false;
    if (!rows)
        return table_line(STYLE_PLAIN, err, "Nothing changed.");
    return (strcmp(json_text_at(answer, "by"), "stack") == 0
                ? print_stacks(answer, params_switch(&invocation->options, "whole-stacks"), err)
                : print_rows(answer, sort && strcmp(sort, "cum") == 0, err)) &&
           answer_print_rest(rows, json_u64_at(answer, "row_count"), err);
}

static bool run_diff(const struct command *command, const struct invocation *invocation, struct err *err) {
    json_auto_t *answer = NULL;
    if (!command_ask(command, invocation, NULL, NULL, &answer, err) || !command_print(command, invocation, answer, err))
        return false;
    double change = json_number_at(answer, "change");
    return !json_is_true(json_object_get(answer, "failed")) ||
           err_set(err, ERR_LIMIT, "%s grew by %s (%s), which is more than --fail-above %s",
                   json_text_at(answer, "metric"), text_of_amount(change, json_text_at(answer, "unit")).s,
                   text_of_ratio(change, json_number_at(answer, "base_total")).s, json_text_at(answer, "fail_above"));
}

const struct command command_diff = {
    .name = "diff",
    .group = GROUP_ASK,
    .summary = "compare two versions, hosts, time ranges or profiles",
    .details = "The --base flags select what to compare with, and default to the main selection's. Functions are "
               "matched by name, so the two may be different builds. With --profile and no base, a profile is compared "
               "with the one before it in its process.",
    .example = "memprofctl diff --service shop --where version=2.1 --base-where version=2.0 --per process",
    .query = "diff",
    .options = {stack_options},
    .run = run_diff,
    .show = show_diff,
};
