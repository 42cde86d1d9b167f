#include "client/answer.h"

#include "client/terminal.h"
#include "lib/base/file.h"

#include <inttypes.h>

enum { SERVICES_NAMED = 3, FRAMES_ON_A_TERMINAL = 10 };

const struct param_spec stack_options[] = {
    {.name = "whole-stacks", .help = "on a terminal, show all frames of a stack and not just the innermost 10"},
    {0},
};

struct short_text text_of_items(uint64_t count, const char *one, const char *many) {
    struct short_text text;
    snprintf(text.s, sizeof text.s, "%.26s %.12s", text_of_count(count).s, count == 1 ? one : many);
    return text;
}

struct short_text text_of_error(const char *lead, const json_t *object, const char *key) {
    struct short_text text = {""};
    if (json_object_get(object, key))
        snprintf(text.s, sizeof text.s, "%.8s±%.32s", lead, text_of_bytes(json_number_at(object, key)).s);
    return text;
}

bool answer_is_empty(const json_t *answer) {
    return !json_u64_at(json_object_get(answer, "selection"), "profiles");
}

static void join(const json_t *words, const char *separator, struct buf *out) {
    size_t i;
    const char *key;
    const json_t *word;
    buf_printf(out, "%s", "");
    json_array_foreach (words, i, word)
        buf_printf(out, "%s%s", i ? separator : "", json_is_string(word) ? json_string_value(word) : "");
    json_object_foreach ((json_t *)words, key, word)
        buf_printf(out, "%s%s=%s", out->len ? separator : "", key, json_text_at(words, key));
}

bool answer_print_selection(const char *lead, const json_t *selection, struct err *err) {
    SCOPED(buf_deinit) struct buf line = {0};
    const json_t *services = json_object_get(selection, "services");
    if (json_array_size(services) > SERVICES_NAMED)
        buf_printf(&line, "%zu services", json_array_size(services));
    else
        join(services, " + ", &line);
    if (json_u64_at(selection, "profile"))
        buf_printf(&line, ", profile %" PRIu64, json_u64_at(selection, "profile"));
    else
        buf_printf(&line, "%s%s of %s", line.len ? ", " : "",
                   text_of_items(json_u64_at(selection, "profiles"), "profile", "profiles").s,
                   text_of_items(json_u64_at(selection, "processes"), "process", "processes").s);
    struct short_text first = text_of_answer_time(json_text_at(selection, "first_time"));
    struct short_text last = text_of_answer_time(json_text_at(selection, "last_time"));
    if (*first.s)
        buf_printf(&line, ", %s", first.s);
    if (strcmp(first.s, last.s) != 0)
        buf_printf(&line, " to %s", last.s);
    return buf_ok(&line, err) && table_line(STYLE_DIM, err, "%s%s", lead, line.data);
}

bool answer_print_rest(size_t shown, uint64_t all, struct err *err) {
    return all <= shown || table_line(STYLE_DIM, err, "and %s more; --limit 0 shows all", text_of_count(all - shown).s);
}

struct column answer_label_column(const char *key) {
    return (struct column){text_is_plain(key) ? key : "VALUE", COLUMN_NOTE};
}

bool answer_rows_nest(const json_t *answer) {
    static const char *const flat[] = {"label", "process", "host", "part"};
    for (size_t i = 0; i < COUNT_OF(flat); i++)
        if (strcmp(json_text_at(answer, "by"), flat[i]) == 0)
            return false;
    return true;
}

struct column answer_name_column(const json_t *answer) {
    const char *by = json_text_at(answer, "by");
    if (strcmp(by, "file") == 0)
        return (struct column){"FILE", COLUMN_PATH};
    if (strcmp(by, "module") == 0)
        return (struct column){"MODULE", COLUMN_PATH};
    static const char *const groups[][2] = {{"process", "PROCESS"}, {"host", "HOST"}, {"part", "PART"}};
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (strcmp(by, groups[i][0]) == 0)
            return (struct column){groups[i][1], COLUMN_TEXT};
    if (strcmp(by, "label") == 0)
        return answer_label_column(json_text_at(answer, "label"));
    return (struct column){"FUNCTION", COLUMN_FUNCTION};
}

/* A terminal gets the file's base name, as the room is better spent on the function. */
static void put_source(struct table *table, const json_t *place, bool marks_inlining) {
    const char *file = json_text_at(place, "file");
    const char *inlined = marks_inlining && json_is_true(json_object_get(place, "inlined")) ? " (inlined)" : "";
    uint64_t line = json_u64_at(place, "line");
    if (terminal_width())
        file = path_base(file);
    if (*file && line)
        table_printf(table, "%s:%" PRIu64 "%s", file, line, inlined);
    else
        table_printf(table, "%s%s", *file ? file : json_text_at(place, "module"), inlined);
    table_style(table, STYLE_DIM);
}

void answer_put_place(struct table *table, const json_t *answer, const json_t *row) {
    const char *name = json_text_at(row, "name");
    table_text(table, *name ? name : "(none)");
    if (answer_name_column(answer).kind == COLUMN_FUNCTION)
        put_source(table, row, !terminal_width());
    else
        table_text(table, "");
}

bool answer_print_frames(const json_t *row, bool whole, struct err *err) {
    static const struct column columns[] = {{"", COLUMN_TEXT}, {"", COLUMN_FUNCTION}, {"", COLUMN_PATH}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    const json_t *frames = json_object_get(row, "frames");
    size_t count = json_array_size(frames);
    size_t shown = !whole && terminal_width() && count > FRAMES_ON_A_TERMINAL + 1 ? FRAMES_ON_A_TERMINAL : count;
    for (size_t i = 0; i < shown; i++) {
        table_text(&table, " ");
        table_text(&table, json_text_at(json_array_get(frames, i), "function"));
        put_source(&table, json_array_get(frames, i), true);
    }
    return table_print(&table, err) &&
           (shown == count || table_line(STYLE_DIM, err, "   and %zu more; see --whole-stacks", count - shown));
}

void answer_put_words(struct table *table, const json_t *words) {
    SCOPED(buf_deinit) struct buf text = {0};
    join(words, json_is_object(words) ? " " : ", ", &text);
    table->failed |= text.failed;
    table_text(table, (const char *)text.data);
}

void answer_put_bytes(struct table *table, const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    table_text(table, json_is_number(value) ? text_of_bytes(json_number_value(value)).s : "");
}

void answer_put_total(struct table *table, const json_t *row, const char *field) {
    answer_put_bytes(table, json_object_get(row, "totals"), field);
}
