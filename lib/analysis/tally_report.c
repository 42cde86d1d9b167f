/* The flags that shape a tally, and its best rows as JSON. */
#include "lib/analysis/paths.h"
#include "lib/analysis/tally.h"

enum { DEFAULT_ROWS = 25, DEFAULT_STACKS = 5 };

static const char *const by_names[] = {
    [BY_FUNCTION] = "function", [BY_FILE] = "file",        [BY_LINE] = "line",   [BY_MODULE] = "module",
    [BY_STACK] = "stack",       [BY_CALL_CHAIN] = "stack", [BY_LABEL] = "label", [BY_PROCESS] = "process",
    [BY_HOST] = "host",         [BY_PART] = "part"};
static const char *const sorts[] = {"flat", "cum", NULL};

const struct param_spec tally_params[] = {
    {.name = "by",
     .value = "WHAT",
     .choices = CHOICES("function", "file", "line", "module", "stack", "process", "host", "part", LABEL_PREFIX),
     .help =
         "function (the default), file, line, module, stack, process, host or label:KEY; for resident_bytes also part"},
    {.name = "sort",
     .value = "KEY",
     .choices = sorts,
     .help = "flat (the default): by a row's own part; cum: with all that it calls"},
    {.name = "match", .value = "TEXT", .help = "show only the rows with this in their name or file, in any case"},
    {.name = "limit", .value = "N", .help = "show at most this many rows; 0 shows all", .letter = 'n'},
    {0},
};

static bool read_by(struct tally *tally, const char *text, struct err *err) {
    for (tally->by = 0; tally->by <= BY_PART; tally->by++)
        if (!text || (tally->by != BY_LABEL && strcmp(text, by_names[tally->by]) == 0))
            return true;
    if (strncmp(text, LABEL_PREFIX, strlen(LABEL_PREFIX)) != 0 || !text[strlen(LABEL_PREFIX)])
        return err_set(err, ERR_USAGE,
                       "--by: \"%.80s\" is none of function, file, line, module, stack, process, host, part and "
                       "label:KEY (such as "
                       "label:version)",
                       text);
    tally->by = BY_LABEL;
    tally->label = text + strlen(LABEL_PREFIX);
    return true;
}

bool tally_read(struct tally *tally, const struct params *params, struct err *err) {
    size_t sort = 0;
    if (!read_by(tally, params_get(params, "by"), err) || !params_choice(params, "sort", sorts, &sort, err))
        return false;
    uint64_t limit = tally->by == BY_STACK ? DEFAULT_STACKS : DEFAULT_ROWS;
    if (!params_u64(params, "limit", 0, UINT32_MAX, &limit, err))
        return false;
    tally->limit = limit;
    tally->match = params_get(params, "match");
    tally->by_cum = sort > 0;
    return true;
}

bool tally_fit_metric(struct tally *tally, const struct metric *metric, enum tally_by usual,
                      const struct params *params, struct err *err) {
    if (metric_has_stacks(metric))
        return tally->by != BY_PART || err_set(err, ERR_USAGE, "--by part is for --metric resident_bytes");
    if (!params_get(params, "by"))
        tally->by = usual;
    return tally->by >= BY_LABEL || metric_check_stacks(metric, err);
}

/* A row's places: one, or a stack's. */
static struct path row_places(const struct tally *tally, const uint32_t *row) {
    return tally->paths.items.len ? paths_at(&tally->paths, *row) : (struct path){row, 1};
}

static bool row_matches(const struct tally *tally, uint32_t row) {
    struct path path = row_places(tally, &row);
    for (size_t i = 0; tally->match && i < path.depth; i++) {
        const struct place *place = &tally->places.at[path.ids[i]];
        if (strcasestr(place->name, tally->match) || strcasestr(place->file, tally->match))
            return true;
    }
    return !tally->match;
}

static int compare_places(const struct place *a, const struct place *b) {
    int order = strcmp(a->name, b->name);
    if (!order)
        order = strcmp(a->file, b->file);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

static int compare_rows(const void *left, const void *right, void *context) {
    const struct ranked_row *a = left, *b = right;
    if (a->score.first != b->score.first)
        return a->score.first > b->score.first ? -1 : 1;
    if (a->score.second != b->score.second)
        return a->score.second > b->score.second ? -1 : 1;
    const struct tally *tally = context;
    struct path p = row_places(tally, &a->row), q = row_places(tally, &b->row);
    for (size_t i = 0; i < p.depth && i < q.depth; i++)
        if (p.ids[i] != q.ids[i])
            return compare_places(&tally->places.at[p.ids[i]], &tally->places.at[q.ids[i]]);
    return (p.depth > q.depth) - (p.depth < q.depth);
}

static void keep_best(const struct tally *tally, struct ranking *ranking, size_t limit) {
    if (ranking->best.len)
        qsort_r(ranking->best.at, ranking->best.len, sizeof *ranking->best.at, compare_rows, (void *)tally);
    if (ranking->best.len > limit)
        ranking->best.len = limit;
}

/* Once `limit` rows are in order, the last of them turns most others away with one comparison. */
bool tally_rank(const struct tally *tally, score_fn *score, const void *context, struct ranking *out, struct err *err) {
    size_t limit = tally->limit ? tally->limit : SIZE_MAX;
    bool has_bar = false;
    for (uint32_t row = 0; row < tally->rows.len; row++) {
        struct ranked_row candidate = {.row = row};
        if (!score(context, row, &candidate.score) || !row_matches(tally, row))
            continue;
        out->candidates++;
        if (has_bar && compare_rows(&candidate, &out->best.at[limit - 1], (void *)tally) > 0)
            continue;
        if (!vec_push(&out->best, candidate))
            return err_nomem(err);
        if (out->best.len / 2 >= limit) {
            keep_best(tally, out, limit);
            has_bar = true;
        }
    }
    keep_best(tally, out, limit);
    return true;
}

static json_t *json_of_place(const struct place *place, const char *name_key) {
    return json_pack("{so so sI so sb}", name_key, json_of_text(place->name), "file", json_of_text(place->file), "line",
                     (json_int_t)place->line, "module", json_of_text(place->module), "inlined", place->inlined);
}

bool tally_describe(const struct tally *tally, uint32_t row, json_t *rows, json_t **object, struct err *err) {
    struct path path = row_places(tally, &row);
    json_t *described = json_of_place(&tally->places.at[path.ids[0]], "name");
    if (!json_push(rows, described, err))
        return false;
    *object = described;
    if (!tally->paths.items.len)
        return true;
    json_t *frames = json_array();
    if (!json_put(described, "frames", frames, err))
        return false;
    for (size_t i = 0; i < path.depth; i++)
        if (!json_push(frames, json_of_place(&tally->places.at[path.ids[i]], "function"), err))
            return false;
    return true;
}

bool tally_describe_by(const struct tally *tally, json_t *answer, struct err *err) {
    return json_put(answer, "by", json_string(by_names[tally->by]), err) &&
           (!tally->label || json_put(answer, "label", json_of_text(tally->label), err));
}
