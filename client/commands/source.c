#include "client/answer.h"
#include "client/command.h"
#include "client/source_finder.h"

/* Lines are shown this far around those that have values, and so are shorter gaps than this between them. */
enum { MARGIN_LINES = 3, GAP_MAX_LINES = 40, TAB_COLUMNS = 4 };

/* Whether a line lies near enough to `before` or `after`, the next ones that must be shown, or 0 for none. */
static bool is_shown(uint64_t number, uint64_t before, uint64_t after) {
    return (before && number <= before + MARGIN_LINES) || (after && number + MARGIN_LINES >= after) ||
           (before && after && after - before <= GAP_MAX_LINES);
}

static bool add_text(json_t *texts, uint64_t number, struct bytes line, struct err *err) {
    SCOPED(free_scoped) char *text = strndup(line.len ? (const char *)line.data : "", line.len);
    return (text || err_nomem(err)) &&
           json_push(texts, json_pack("{so so}", "line", json_of_u64(number), "text", json_of_text(text)), err);
}

static bool add_texts(const json_t *function, struct bytes content, json_t *texts, struct err *err) {
    const json_t *rows = json_object_get(function, "lines");
    uint64_t first_line = json_u64_at(function, "first_line"), before = 0;
    struct lines lines = lines_over(content);
    size_t row = 0;
    for (struct bytes line; lines_next(&lines, &line);) {
        uint64_t after;
        for (; (after = json_u64_at(json_array_get(rows, row), "line")) <= lines.number && row < json_array_size(rows);
             row++)
            before = after;
        if (!before && lines.number == first_line)
            before = first_line;
        bool is_above = !before && first_line && first_line <= after;
        if (!is_above && is_shown(lines.number, before, after) && !add_text(texts, lines.number, line, err))
            return false;
    }
    return true;
}

/* Gives the function a "source": where its file was found and the lines to show, or else the problem. */
static bool add_source(struct source_finder *finder, json_t *function, struct err *err) {
    struct wanted_source wanted = {json_text_at(function, "file"), json_text_at(function, "file_md5"),
                                   json_text_at(function, "build_id")};
    struct found_source found = {0};
    struct err problem;
    bool is_found = source_find(finder, wanted, &found, &problem);
    SCOPED(file_content_deinit) struct file_content content = found.content;
    json_t *source = json_pack("{so so s[]}", "origin", json_of_text(is_found ? found.origin : NULL), "problem",
                               json_of_text(is_found ? NULL : problem.msg), "lines");
    return json_put(function, "source", source, err) &&
           (!is_found || add_texts(function, content.bytes, json_object_get(source, "lines"), err));
}

static bool run_source(const struct command *command, const struct invocation *invocation, struct err *err) {
    SCOPED(params_deinit) struct params extra = {0};
    SCOPED(source_finder_deinit) struct source_finder finder = {.options = &invocation->options};
    json_auto_t *answer = NULL;
    if (invocation->operands.len + (params_get(&invocation->options, "function") != NULL) != 1)
        return err_set(err, ERR_USAGE, "give one pattern for the functions to list");
    if (!source_finder_check(&finder, err) ||
        (invocation->operands.len && !params_add(&extra, "function", invocation->operands.at[0], err)) ||
        !command_ask(command, invocation, &extra, NULL, &answer, err))
        return false;
    size_t i;
    json_t *function;
    json_array_foreach (json_object_get(answer, "functions"), i, function)
        if (!add_source(&finder, function, err))
            return false;
    return command_print(command, invocation, answer, err);
}

static void put_code(struct table *table, const char *text) {
    SCOPED(buf_deinit) struct buf spaced = {0};
    for (; *text; text++)
        buf_append(&spaced, *text == '\t' ? "    " : text,
                   *text == '\t' ? TAB_COLUMNS - (spaced.len % TAB_COLUMNS) : 1);
    buf_u8(&spaced, 0);
    table->failed |= spaced.failed;
    table_text(table, spaced.failed ? "" : (const char *)spaced.data);
}

/* `values` is NULL for a line without any. */
static void put_line(struct table *table, const json_t *values, const char *unit, uint64_t number, const char *text) {
    static const char *const members[] = {"flat", "cum"};
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        double value = json_number_at(values, members[i]);
        table_text(table, value > 0 ? text_of_amount(value, unit).s : ".");
        table_style(table, value > 0 ? STYLE_BOLD : STYLE_DIM);
    }
    table_printf(table, "%llu", (unsigned long long)number);
    table_style(table, STYLE_DIM);
    put_code(table, number ? text : "(code that the compiler gave no line)");
    table_style(table, values ? STYLE_PLAIN : STYLE_DIM);
}

static bool print_lines(const json_t *function, const char *unit, struct err *err) {
    static const struct column columns[] = {
        {"FLAT", COLUMN_NUMBER}, {"CUM", COLUMN_NUMBER}, {"LINE", COLUMN_NUMBER}, {"", COLUMN_NOTE}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    const json_t *rows = json_object_get(function, "lines");
    const json_t *texts = json_object_get(json_object_get(function, "source"), "lines");
    uint64_t previous = 0;
    for (size_t row = 0, line = 0; row < json_array_size(rows) || line < json_array_size(texts);) {
        const json_t *values = json_array_get(rows, row), *text = json_array_get(texts, line);
        uint64_t values_at = values ? json_u64_at(values, "line") : UINT64_MAX;
        uint64_t text_at = text ? json_u64_at(text, "line") : UINT64_MAX;
        uint64_t number = values_at < text_at ? values_at : text_at;
        for (size_t cell = 0; text && previous && number > previous + 1 && columns[cell].title; cell++)
            table_text(&table, columns[cell + 1].title ? "" : "...");
        put_line(&table, values_at == number ? values : NULL, unit, number,
                 text_at == number ? json_text_at(text, "text") : "");
        row += values_at == number;
        line += text_at == number;
        previous = number;
    }
    return table_print(&table, err);
}

static bool print_function(const json_t *answer, const json_t *function, struct err *err) {
    const json_t *source = json_object_get(function, "source");
    const char *unit = json_text_at(answer, "unit"), *file = json_text_at(function, "file");
    const char *origin = json_text_at(source, "origin"), *problem = json_text_at(source, "problem");
    bool moved = origin[0] && strcmp(origin, file) != 0,
         unchecked = origin[0] && !json_text_at(function, "file_md5")[0];
    putchar('\n');
    return table_line(STYLE_BOLD, err, "%s: %s flat, %s cum", json_text_at(function, "name"),
                      text_of_amount(json_number_at(function, "flat"), unit).s,
                      text_of_amount(json_number_at(function, "cum"), unit).s) &&
           table_line(STYLE_DIM, err, "%s%s%s%s", file[0] ? file : json_text_at(function, "module"),
                      moved ? ", read from " : "", moved ? origin : "",
                      unchecked ? " (no checksum tells whether it has changed)" : "") &&
           (!problem[0] || table_line(STYLE_WARN, err, "no source: %s", problem)) &&
           (!file[0] || print_lines(function, unit, err));
}

static bool show_source(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation;
    const json_t *functions = json_object_get(answer, "functions");
    if (!json_array_size(functions))
        return true;
    if (!table_line(STYLE_BOLD, err, "%s: %s", json_text_at(answer, "metric"),
                    text_of_amount(json_number_at(answer, "total"), json_text_at(answer, "unit")).s) ||
        !answer_print_selection("", json_object_get(answer, "selection"), err))
        return false;
    for (size_t i = 0; i < json_array_size(functions); i++)
        if (!print_function(answer, json_array_get(functions, i), err))
            return false;
    return answer_print_rest(json_array_size(functions), json_u64_at(answer, "function_count"), err);
}

const struct command command_source = {
    .name = "source",
    .group = GROUP_ASK,
    .summary = "show the source of some functions, with the memory of each line",
    .details = "FLAT is what a line allocates itself, and CUM includes all that it calls. The files are read here and "
               "not by the daemon: from a --source-dir, from the paths that the compiler recorded, or from debuginfod. "
               "Where the debug information has a file's checksum, only a file that fits it is shown.",
    .operands = "REGEX",
    .example = "memprofctl source 'Cache::insert' --service shop --source-dir ~/src/shop",
    .query = "source",
    .options = {source_finder_params},
    .run = run_source,
    .show = show_source,
};
