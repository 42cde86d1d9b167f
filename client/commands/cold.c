#include "client/answer.h"
#include "client/command.h"
#include "lib/base/file.h"
#include "lib/base/times.h"
#include "lib/memprof/delivery.h"
#include "lib/memprof/hint.h"

static const struct param_spec show_params[] = {
    {.name = "stacks", .help = "show each context's callers under it"},
    {.name = "fail-below",
     .value = "PERCENT",
     .help = "exit with 1 unless so many of the cold bytes arrived with their hint"},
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

/* The ways in which a hint arrives, as the totals and the table put them. */
static const struct {
    const char *outcome, *note;
} deliveries[] = {
    [DELIVERY_DIRECT] = {": hinted in any build", "direct"},
    [DELIVERY_INLINING] = {": hinted in any build, once inlined", "once inlined"},
    [DELIVERY_CLONING] = {": hinted only with --thinlto", "needs ThinLTO"},
    [DELIVERY_INFALLIBLE] = {": hinted only with --infallible-new", "needs infallible new"},
    [DELIVERY_CLONING_INFALLIBLE] = {": hinted only with both --thinlto and --infallible-new", "needs both"},
};

static void print_deliveries(const json_t *answer) {
    static const char indent[] = "            ";
    const json_t *reason;
    size_t i;
    for (i = 0; i < COUNT_OF(deliveries); i++)
        print_total(indent, member(member(answer, "cold_delivery"), delivery_names[i]), deliveries[i].outcome);
    json_array_foreach (member(answer, "cold_reasons"), i, reason) {
        printf("%s%s, %s: %s, as ", indent, text_of_many(json_u64_at(reason, "contexts"), "context").s,
               text_of_bytes(json_number_at(reason, "bytes")).s,
               strcmp(json_text_at(reason, "delivery"), "none") == 0 ? "no hint" : "no promise");
        text_put_escaped(json_text_at(reason, "why"), stdout);
        putchar('\n');
    }
}

/* Those that clang must be told. They may come from the daemon's settings, which the asker need not know. */
static void print_threshold_flags(const json_t *thresholds) {
    unsigned long long lifetime_s = json_u64_at(thresholds, "cold_lifetime_ms") / SECOND_MS;
    double density = json_number_at(thresholds, "cold_density");
    if (lifetime_s != HINT_COLD_LIFETIME_S)
        printf(" --cold-lifetime %llus", lifetime_s);
    if (density != HINT_COLD_DENSITY)
        printf(" --cold-density %g", density);
}

/* Leaves out a remedy that adds nothing to a simpler one. */
static void print_remedies(const json_t *answer) {
    const json_t *remedies = member(answer, "remedies"), *remedy;
    double plain = json_number_at(json_array_get(remedies, 0), "bytes"), most = plain;
    size_t i;
    printf("promised  %s by `memprofctl flags", text_of_bytes(plain).s);
    print_threshold_flags(member(answer, "thresholds"));
    puts("`");
    json_array_foreach (remedies, i, remedy) {
        double bytes = json_number_at(remedy, "bytes");
        if (bytes <= (i + 1 < json_array_size(remedies) ? plain : most))
            continue;
        most = bytes > most ? bytes : most;
        printf("          %s with ", text_of_bytes(bytes).s);
        text_put_escaped(json_text_at(remedy, "flags"), stdout);
        printf(", which adds %s\n", text_of_bytes(bytes - plain).s);
    }
}

static void print_check(const json_t *check) {
    printf("\nIn the newest build, by what reached operator new:\ndelivered %s",
           text_of_bytes(json_number_at(check, "delivered_bytes")).s);
    if (json_is_number(member(check, "delivered_share")))
        printf(", %.1f%% of its cold bytes", 100 * json_number_at(check, "delivered_share"));
    printf("\nmissed    %s: cold, without the hint\n", text_of_bytes(json_number_at(check, "missed_bytes")).s);
    printf("wrong     %s: with the hint, but not cold\n", text_of_bytes(json_number_at(check, "wrong_bytes")).s);
}

static void print_summary(const json_t *answer) {
    const json_t *thresholds = member(answer, "thresholds"), *classes = member(answer, "classes");
    printf("Cold is a mean lifetime from %g s up, with under %g accesses per byte and second.\n\n",
           json_number_at(thresholds, "cold_lifetime_ms") / SECOND_MS, json_number_at(thresholds, "cold_density"));
    if (json_u64_at(member(classes, "cold"), "contexts") == 0) {
        puts("cold      none; to try other thresholds, use --cold-lifetime and --cold-density");
    } else {
        print_total("cold      ", member(classes, "cold"), "");
        print_deliveries(answer);
        print_remedies(answer);
    }
    print_total("notcold   ", member(classes, "notcold"), "");
    print_total("            ", member(answer, "undersampled"),
                ": too few samples to be called cold; run longer, or lower --sample-bytes");
    print_total("hot       ", member(classes, "hot"), "");
    print_total("flipped   ", member(answer, "flipped"), " since the last snapshot");
    print_total("new       ", member(answer, "new"), " since the last snapshot");
    if (!json_is_true(member(answer, "has_snapshot")))
        puts("There is no snapshot to compare with yet.");
    if (json_is_object(member(answer, "check")))
        print_check(member(answer, "check"));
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

static void add_hint(struct table *table, const json_t *row) {
    const char *delivery = json_text_at(row, "delivery");
    if (json_is_true(member(row, "undersampled"))) {
        table_text(table, "few samples");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(deliveries); i++)
        if (strcmp(delivery, delivery_names[i]) == 0) {
            table_text(table, deliveries[i].note);
            return;
        }
    table_printf(table, "%s: %s", delivery, json_text_at(row, "reason"));
}

static void add_margin(struct table *table, const json_t *row) {
    static const double CLOSE = 2, FAR = 1000;
    double margin = json_number_at(row, "margin");
    if (json_is_true(member(row, "undersampled")))
        table_text(table, "");
    else if (margin == 0 || margin >= FAR)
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
    add_hint(table, row);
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

static bool read_percent(const char *text, double *out, struct err *err) {
    char *end;
    *out = strtod(text, &end);
    bool is_share = !*end && *out > 0 && *out <= 1;
    return (end > text && (!*end || strcmp(end, "%") == 0) && *out >= 0 && *out <= 100 && !is_share) ||
           err_set(err, ERR_USAGE, "--fail-below: expected a percentage such as 80%%, not \"%.32s\"", text);
}

static bool run_cold(const struct command *command, const struct invocation *invocation, struct err *err) {
    const char *limit = params_get(&invocation->options, "fail-below");
    SCOPED(params_deinit) struct params extra = {0};
    json_auto_t *answer = NULL;
    double least = 0;
    if ((limit && (!read_percent(limit, &least, err) || !params_add(&extra, "check", "", err))) ||
        !command_ask(command, invocation, &extra, NULL, &answer, err) ||
        !command_print(command, invocation, answer, err))
        return false;
    const json_t *check = member(answer, "check");
    double percent = 100 * json_number_at(check, "delivered_share");
    if (limit && !json_u64_at(check, "cold_bytes"))
        return err_set(err, ERR_NOT_FOUND,
                       "there is nothing to check: the newest build has no cold bytes from operator "
                       "new in a profile of `memprofctl run --touch`");
    return percent >= least ||
           err_set(err, ERR_LIMIT, "%.1f%% of the cold bytes arrived with their hint, which is below %g%%", percent,
                   least);
}

const struct command command_cold = {
    .name = "cold",
    .group = GROUP_ASK,
    .summary = "show the hints that clang will take from the next snapshot",
    .details =
        "Each allocation context is classified as clang does it. MARGIN is the factor by which its mean lifetime "
        "or access density must change for the class to change. Without flags beyond --service, the selection "
        "is the one that snapshots are made of. HINT says which flags of `memprofctl flags` the hint needs, or why it "
        "cannot arrive. "
        "On profiles of a hinted build from `run --touch`, it also counts the bytes that were delivered, missed and "
        "wrongly hinted.",
    .example = "memprofctl cold --service shop --cold-lifetime 60s --stacks",
    .query = "cold",
    .options = {show_params},
    .run = run_cold,
    .show = show_cold,
};
