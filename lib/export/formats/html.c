/* A flame graph as one HTML file that needs nothing else. */
#include "lib/analysis/coverage_report.h"
#include "lib/analysis/flame.h"
#include "lib/export/export.h"

/* It cannot ask for more when it zooms, so it keeps finer boxes than the web page does. */
enum { MAX_BOXES = 20000 };
#define MIN_SHARE 0.00002

static const struct {
    const char *name;
    struct bytes content;
} viewer_files[] = {
#define FILE_ROW(name, content) {name, {(const uint8_t *)(content), sizeof(content) - 1}},
#include "lib/base/cursor.h"
#include "viewer_files.inc"
#undef FILE_ROW
};

static const char head[] =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; base-uri 'none'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>Heap profile</title>\n";

/* One after another, the modules need no imports. */
static void write_files(const char *suffix, FILE *out) {
    static const char import[] = "import ";
    for (size_t i = 0; i < COUNT_OF(viewer_files); i++) {
        if (strcmp(strrchr(viewer_files[i].name, '.'), suffix) != 0)
            continue;
        struct bytes line;
        for (struct lines lines = lines_over(viewer_files[i].content); lines_next(&lines, &line);)
            if (line.len < strlen(import) || memcmp(line.data, import, strlen(import)) != 0)
                fprintf(out, "%.*s\n", (int)line.len, (const char *)line.data);
    }
}

/* In JSON a "<" occurs only inside strings, and without one no name can end the script element. */
static int write_data(const char *text, size_t len, void *out) {
    for (size_t i = 0; i < len; i++) {
        if (text[i] == '<')
            fputs_unlocked("\\u003c", out);
        else
            putc_unlocked(text[i], out);
    }
    return 0;
}

static bool write_page(const json_t *data, FILE *out, struct err *err) {
    fprintf(out, "%s<style>\n", head);
    write_files(".css", out);
    fputs("</style>\n<body>\n<script type=\"application/json\" id=\"data\">", out);
    if (json_dump_callback(data, write_data, out, JSON_COMPACT) != 0)
        return err_nomem(err);
    fputs("</script>\n<script type=\"module\">\n", out);
    write_files(".js", out);
    fputs("</script>\n", out);
    return true;
}

static bool add_graph(const struct flame *flame, const struct export_input *input, const struct metric *metric,
                      bool inverted, json_t *data, struct err *err) {
    struct flame_options options = {
        .inverted = inverted, .min_share = MIN_SHARE, .max_boxes = MAX_BOXES, .cancelled = input->cancelled};
    json_t *graph = json_pack("{s:s, s:s}", "metric", metric->name, "unit", metric->unit);
    return json_put(data, inverted ? "inverted" : "upright", graph, err) && flame_draw(flame, &options, graph, err);
}

static bool gather(const struct export_input *input, const struct metric *metric, struct flame *flame,
                   struct err *err) {
    SCOPED(measure_deinit) struct measure measure = {0};
    SCOPED(view_deinit) struct view view = {0};
    return measure_init(&measure, metric, input->profile, input->frames, input->params, err) &&
           view_init(&view, &input->profile->stacks, input->frames, input->coverage->sources, input->params,
                     input->cancelled, err) &&
           flame_add(flame, &view, (const uint64_t *[FLAME_SIDES]){measure.sums}, input->cancelled, err);
}

static bool needs(const struct params *params, field_set available, field_set *fields, struct err *err) {
    const struct metric *metric;
    if (!metric_choose(params, available, &metric, err) || !flame_check_metric(metric, err))
        return false;
    *fields = metric_needs(metric, available);
    return true;
}

/* Whoever opens the file was not there when it was made, and must see that it shows only a part. */
static bool add_flags(const struct params *params, json_t *data, struct err *err) {
    static const char *const narrowing[] = {"where", "process", "profile", "since", "until",
                                            "focus", "ignore",  "hide",    "root"};
    json_t *flags = json_array();
    bool ok = json_put(data, "flags", flags, err);
    for (size_t kind = 0; kind < COUNT_OF(narrowing); kind++) {
        for (size_t i = 0; ok && i < params->items.len; i++) {
            const struct param *param = &params->items.at[i];
            if (strcmp(param->name, narrowing[kind]) == 0)
                ok = json_push(flags, json_pack("[so]", param->name, json_of_text(param->value)), err);
        }
    }
    return ok;
}

static bool write_html(const struct export_input *input, FILE *out, json_t *report, struct err *err) {
    SCOPED(flame_deinit) struct flame flame = {0};
    const struct metric *metric;
    const char *service = params_get(input->params, "service");
    json_auto_t *data = json_pack("{s:o, s:o}", "title", json_of_text(service ? service : "Flame graph"), "coverage",
                                  json_of_coverage(input->coverage));
    if (!(data || err_nomem(err)) || !add_flags(input->params, data, err) ||
        !metric_choose(input->params, input->profile->fields, &metric, err) || !gather(input, metric, &flame, err) ||
        !add_graph(&flame, input, metric, false, data, err) || !add_graph(&flame, input, metric, true, data, err))
        return false;
    uint64_t bytes = 0;
    for (size_t i = 0; i < flame.stacks.len && strcmp(metric->unit, "bytes") == 0; i++)
        bytes = add_saturating(bytes, flame.stacks.at[i].amounts[FLAME_VALUE]);
    return write_page(data, out, err) && json_put(report, "metric", json_string(metric->name), err) &&
           json_put(report, "stacks", json_of_u64(flame.stacks.len), err) &&
           json_put(report, "bytes_total", json_of_u64(bytes), err) &&
           json_put(report, "bytes_left_out", json_integer(0), err);
}

const struct exporter exporter_html = {
    .name = "html",
    .media_type = "text/html; charset=utf-8",
    .suffix = ".html",
    .mode = SELECT_FOR_QUERY,
    .needs = needs,
    .write = write_html,
};
