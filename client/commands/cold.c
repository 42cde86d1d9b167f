#include "client/answer.h"
#include "client/command.h"
#include "lib/base/file.h"
#include "lib/base/times.h"

static const struct param_spec show_params[] = {
    {.name = "stacks", .help = "show each context's callers under it"},
    {0},
};

static const json_t *member(const json_t *object, const char *key) {
    return json_object_get(object, key);
}

/* Prints nothing for a total without contexts. */
static void print_total(const char *before, const json_t *total, const char *after) {
    uint64_t contexts = json_u64_at(total, "contexts");
    if (contexts > 0)
        printf("%s%s, %s%s\n", before, text_of_many(contexts, "context").s,
               text_of_bytes(json_number_at(total, "bytes")).s, after);
}

static void print_summary(const json_t *answer) {
    const json_t *thresholds = member(answer, "thresholds"), *classes = member(answer, "classes");
    const json_t *delivery = member(answer, "cold_delivery");
    printf("Cold is a mean lifetime from %g s up, with under %g accesses per byte and second.\n\n",
           json_number_at(thresholds, "cold_lifetime_ms") / SECOND_MS, json_number_at(thresholds, "cold_density"));
    if (json_u64_at(member(classes, "cold"), "contexts") == 0)
        puts("cold      none; to try other thresholds, use --cold-lifetime and --cold-density");
    print_total("cold      ", member(classes, "cold"), "");
    print_total("            ", member(delivery, "direct"), ": hinted by any build");
    print_total("            ", member(delivery, "inlining"), ": hinted where clang inlines as in the profiled build");
    print_total("            ", member(delivery, "cloning"), ": hinted only if ThinLTO clones a shared wrapper");
    print_total("            ", member(delivery, "none"), ": no hint, as only calls of operator new get one");
    print_total("notcold   ", member(classes, "notcold"), "");
    print_total("hot       ", member(classes, "hot"), "");
    print_total("flipped   ", member(answer, "flipped"), " since the last snapshot");
    print_total("new       ", member(answer, "new"), " since the last snapshot");
    if (!json_is_true(member(answer, "has_snapshot")))
        puts("There is no snapshot to compare with yet.");
    putchar('\n');
}

static void add_place(struct table *table, const json_t *frame, const char *name_key) {
    table_text(table, json_text_at(frame, name_key));
    if (*json_text_at(frame, "file"))
        table_printf(table, "%s:%llu", path_base(json_text_at(frame, "file")),
                     (unsigned long long)json_u64_at(frame, "line"));
    else
        table_text(table, "");
    table_style(table, STYLE_DIM);
}

static const char *hint_note(const json_t *row) {
    const char *delivery = json_text_at(row, "delivery");
    if (strcmp(delivery, "none") == 0)
        return strcmp(json_text_at(row, "allocator"), "malloc") == 0 ? "none: malloc" : "none: library";
    return strcmp(delivery, "cloning") == 0    ? "needs ThinLTO"
           : strcmp(delivery, "inlining") == 0 ? "if inlined"
                                               : "direct";
}

static void add_margin(struct table *table, const json_t *row) {
    static const double CLOSE = 2, FAR = 1000;
    double margin = json_number_at(row, "margin");
    if (margin == 0 || margin >= FAR)
        table_text(table, "far");
    else
        table_printf(table, "%.3gx", margin);
    table_style(table, margin > 0 && margin < CLOSE ? STYLE_WARN : STYLE_DIM);
}

enum { CELLS_BEFORE_PLACE = 7 };

static void add_row(struct table *table, const json_t *row, bool has_snapshot) {
    table_text(table, json_text_at(row, "class"));
    table_style(table, strcmp(json_text_at(row, "class"), "cold") == 0 ? STYLE_ACCENT : STYLE_PLAIN);
    bool flipped = json_is_true(member(row, "flipped")), known = *json_text_at(row, "previous_class");
    table_text(table, flipped ? json_text_at(row, "previous_class") : has_snapshot && !known ? "(new)" : "");
    table_style(table, flipped ? STYLE_WARN : STYLE_DIM);
    table_bytes(table, json_number_at(row, "bytes"));
    table_text(table, text_of_duration(json_number_at(row, "lifetime_ms")).s);
    table_printf(table, "%.3g", json_number_at(row, "density"));
    add_margin(table, row);
    table_text(table, hint_note(row));
    add_place(table, row, "name");
}

static bool show_cold(const struct invocation *invocation, const json_t *answer, struct err *err) {
    static const struct column columns[] = {
        {"CLASS", COLUMN_TEXT},     {"WAS", COLUMN_TEXT},
        {"BYTES", COLUMN_NUMBER},   {"LIFETIME", COLUMN_NUMBER},
        {"DENSITY", COLUMN_NUMBER}, {"MARGIN", COLUMN_NUMBER},
        {"HINT", COLUMN_TEXT},      {"FUNCTION", COLUMN_FUNCTION},
        {"WHERE", COLUMN_PATH},     {0},
    };
    if (answer_is_empty(answer))
        return true;
    if (!answer_print_selection("clang's hints for ", member(answer, "selection"), err))
        return false;
    print_summary(answer);
    SCOPED(table_deinit) struct table table = {.columns = columns};
    const json_t *rows = member(answer, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i), *frames = member(row, "frames");
        add_row(&table, row, json_is_true(member(answer, "has_snapshot")));
        for (size_t at = 1; params_switch(&invocation->options, "stacks") && at < json_array_size(frames); at++) {
            for (size_t cell = 0; cell < CELLS_BEFORE_PLACE; cell++)
                table_text(&table, "");
            add_place(&table, json_array_get(frames, at), "function");
        }
    }
    return table_print(&table, err) && answer_print_rest(json_array_size(rows), json_u64_at(answer, "row_count"), err);
}

const struct command command_cold = {
    .name = "cold",
    .group = GROUP_ASK,
    .summary = "show the hints that clang will take from the next snapshot",
    .details =
        "Each allocation context is classified as clang does it. MARGIN is the factor by which its mean lifetime "
        "or access density must change for the class to change. Without flags beyond --service, the selection "
        "is the one that snapshots are made of.",
    .example = "memprofctl cold --service shop --cold-lifetime 60s --stacks",
    .query = "cold",
    .options = {show_params},
    .show = show_cold,
};
