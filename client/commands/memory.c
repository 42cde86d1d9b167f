#include "client/answer.h"
#include "client/command.h"
#include "client/terminal.h"
#include "lib/analysis/memory_parts.h"

#include <sys/param.h>

enum { WIDEST_TEXT = 100 };

static const char *const meanings[PART_COUNT] = {
    [PART_HEAP] = "objects that the program holds",
    [PART_ALLOCATOR] = "kept by the allocator: fragmentation, caches, headers",
    [PART_MAPPED] = "the program's own anonymous mappings",
    [PART_FILES] = "code and other mapped files",
    [PART_OTHER] = "thread stacks, static data, and what was not measured",
};

static bool print_heading(const json_t *answer, struct err *err) {
    double resident = json_number_at(answer, "resident_bytes"), limit = json_number_at(answer, "limit_bytes");
    return (limit > 0 ? table_line(STYLE_BOLD, err, "resident: %s, %.0f%% of the limit of %s",
                                   text_of_bytes(resident).s, 100 * resident / limit, text_of_bytes(limit).s)
                      : table_line(STYLE_BOLD, err, "resident: %s", text_of_bytes(resident).s)) &&
           answer_print_selection("", json_object_get(answer, "selection"), err);
}

static bool print_parts(const json_t *answer, struct err *err) {
    static const struct column columns[] = {{"PART", COLUMN_TEXT}, {"BYTES", COLUMN_NUMBER}, {"SHARE", COLUMN_NUMBER},
                                            {"", COLUMN_TEXT},     {"", COLUMN_NOTE},        {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    const json_t *parts = json_object_get(answer, "parts");
    double resident = json_number_at(answer, "resident_bytes");
    for (enum memory_part part = 0; part < PART_COUNT; part++) {
        const char *name = memory_part_names[part];
        bool known = json_object_get(parts, name);
        table_text(&table, name);
        table_text(&table, known ? text_of_bytes(json_number_at(parts, name)).s : "unknown");
        table_style(&table, strcmp(name, json_text_at(answer, "dominant")) == 0 ? STYLE_BOLD : STYLE_PLAIN);
        table_percent(&table, json_number_at(parts, name), known ? resident : 0);
        table_bar(&table, json_number_at(parts, name) / MAX(resident, 1));
        table_text(&table, meanings[part]);
        table_style(&table, STYLE_DIM);
    }
    putchar('\n');
    return table_print(&table, err);
}

static bool print_paragraph(const char *text, struct err *err) {
    size_t width = terminal_width() ? MIN(terminal_width(), WIDEST_TEXT) : WIDEST_TEXT;
    putchar('\n');
    while (*text) {
        const char *gap = strlen(text) > width ? memrchr(text, ' ', width + 1) : NULL;
        size_t len = gap ? (size_t)(gap - text) : strlen(text);
        if (!table_line(STYLE_PLAIN, err, "%.*s", (int)len, text))
            return false;
        text += len + (gap != NULL);
    }
    return true;
}

/* With one limit for all, the heading has said it. */
static bool print_fullest(const json_t *answer, struct err *err) {
    const json_t *fullest = json_object_get(answer, "fullest");
    double limit = json_number_at(fullest, "limit_bytes");
    if (limit == 0 || limit == json_number_at(answer, "limit_bytes"))
        return true;
    putchar('\n');
    return table_line(STYLE_PLAIN, err, "Nearest to its limit is %s, at %.0f%% of %s.",
                      json_text_at(fullest, "process"), 100 * json_number_at(fullest, "resident_bytes") / limit,
                      text_of_bytes(limit).s);
}

static bool show_memory(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation;
    return !json_is_number(json_object_get(answer, "resident_bytes")) ||
           (print_heading(answer, err) && print_parts(answer, err) &&
            print_paragraph(json_text_at(answer, "explanation"), err) && print_fullest(answer, err));
}

const struct command command_memory = {
    .name = "memory",
    .group = GROUP_ASK,
    .summary = "split resident memory into heap, allocator, mappings and files",
    .details = "It answers why a process takes more memory than its heap. The parts add up to the resident memory, and "
               "a page that several processes share counts once. With a time range they are averages over it.",
    .example = "memprofctl memory --service shop",
    .query = "memory",
    .show = show_memory,
};
