#include "client/answer.h"
#include "client/command.h"
#include "client/terminal.h"

/* A mean is no share of anything. */
static double whole_of(const json_t *answer, const json_t *row) {
    return json_object_get(row, "objects") ? 0 : json_number_at(answer, "total");
}

static bool print_heading(const json_t *answer, struct err *err) {
    const char *unit = json_text_at(answer, "unit");
    double total = json_number_at(answer, "total"), matched = json_number_at(answer, "matched");
    bool filtered = matched != total;
    return table_line(STYLE_BOLD, err, "%s: %s%s%s%s", json_text_at(answer, "metric"), text_of_amount(matched, unit).s,
                      text_of_error(" ", answer, "matched_error").s,
                      filtered ? " in the stacks that match; overall " : "",
                      filtered ? text_of_amount(total, unit).s : "") &&
           answer_print_selection("", json_object_get(answer, "selection"), err);
}

static bool print_stacks(const json_t *answer, bool whole_stacks, struct err *err) {
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(answer, "rows"), i, row) {
        double flat = json_number_at(row, "flat"), whole = whole_of(answer, row);
        struct short_text value = text_of_amount(flat, json_text_at(answer, "unit"));
        putchar('\n');
        if (!(whole > 0 ? table_line(STYLE_BOLD, err, "%s%s (%.1f%%)", value.s, text_of_error(" ", row, "flat_error").s,
                                     100 * flat / whole)
                        : table_line(STYLE_BOLD, err, "%s", value.s)) ||
            !answer_print_frames(row, whole_stacks, err))
            return false;
    }
    return true;
}

static bool print_rows(const json_t *answer, struct err *err) {
    const char *unit = json_text_at(answer, "unit");
    bool nests = answer_rows_nest(answer);
    const struct column columns[] = {
        {nests ? "FLAT" : "TOTAL", COLUMN_NUMBER},
        {"", COLUMN_NUMBER},
        {nests ? "FLAT%" : "SHARE", COLUMN_NUMBER},
        {"OBJECTS", COLUMN_NUMBER},
        {"CUM", COLUMN_NUMBER},
        {"CUM%", COLUMN_NUMBER},
        {"", COLUMN_TEXT},
        answer_name_column(answer),
        {"SOURCE", COLUMN_PATH},
        {0},
    };
    SCOPED(table_deinit) struct table table = {.columns = columns};
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(answer, "rows"), i, row) {
        double flat = json_number_at(row, "flat"), cum = json_number_at(row, "cum"), whole = whole_of(answer, row);
        table_amount(&table, flat, unit);
        table_style(&table, flat > 0 ? STYLE_PLAIN : STYLE_DIM);
        table_text(&table, text_of_error("", row, "flat_error").s);
        table_style(&table, STYLE_DIM);
        table_percent(&table, flat, whole);
        table_style(&table, STYLE_DIM);
        table_text(&table, json_object_get(row, "objects") ? text_of_count(json_u64_at(row, "objects")).s : "");
        table_text(&table, nests ? text_of_amount(cum, unit).s : "");
        table_percent(&table, cum, nests ? whole : 0);
        table_style(&table, STYLE_DIM);
        table_bar(&table, !nests && whole > 0 ? flat / whole : 0);
        answer_put_place(&table, answer, row);
    }
    putchar('\n');
    return table_print(&table, err);
}

static bool print_hint(const struct invocation *invocation, const json_t *answer, struct err *err) {
    static const char standard[] = "std::";
    const char *first = json_text_at(json_array_get(json_object_get(answer, "rows"), 0), "name");
    return !terminal_width() || strncmp(first, standard, strlen(standard)) != 0 ||
           params_switch(&invocation->options, "skip-std") ||
           table_line(STYLE_DIM, err, "--skip-std gives what the standard library allocates to its callers");
}

static bool show_top(const struct invocation *invocation, const json_t *answer, struct err *err) {
    size_t rows = json_array_size(json_object_get(answer, "rows"));
    if (!rows)
        return answer_is_empty(answer) || print_heading(answer, err);
    return print_heading(answer, err) &&
           (strcmp(json_text_at(answer, "by"), "stack") == 0
                ? print_stacks(answer, params_switch(&invocation->options, "whole-stacks"), err)
                : print_rows(answer, err)) &&
           answer_print_rest(rows, json_u64_at(answer, "row_count"), err) && print_hint(invocation, answer, err);
}

const struct command command_top = {
    .name = "top",
    .group = GROUP_ASK,
    .summary = "show the functions, lines or stacks that use the most memory",
    .details =
        "FLAT is what a row allocates itself, and CUM includes all that it calls; recursion counts once. The "
        "allocator's own frames are cut, so that its caller gets the bytes. In-use values are those at the "
        "newest profile, or their average if a time range is given. ± is the standard error of a sampled figure.",
    .example = "memprofctl top --service shop --since 2h --by line --skip-std",
    .query = "top",
    .options = {stack_options},
    .show = show_top,
};
