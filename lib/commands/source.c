/* A metric by source line, within some functions. It names the source files and opens none. */
#include "lib/analysis/line_tally.h"
#include "lib/commands/common/load.h"

enum { DEFAULT_FUNCTIONS = 10 };

static const struct param_spec source_params[] = {
    {.name = "function", .value = "REGEX", .help = "the functions to list; the same as the operand"},
    {.name = "limit", .value = "N", .letter = 'n', .help = "list at most N functions (10); 0 is all"},
    {0},
};

static bool list_functions(struct query *query, struct function_choice functions, uint64_t limit, json_t *answer,
                           struct err *err) {
    SCOPED(load_deinit) struct load load = LOAD_INIT;
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    const struct metric *metric;
    if (!query_open_reader(query, &reader, err) || !load_select(&load, query, reader, err) ||
        !load_settle_metric(&load, query, answer, err) ||
        !load_choose_metric(load.available, query, answer, &metric, err) ||
        !load_measure(&load, query, reader, metric, 0, err) ||
        !load_describe(&load, reader, answer, "selection", err) ||
        !line_tally(&load.view, &load.measure, functions, limit, query->cancelled, answer, err))
        return false;
    return load_is_empty(&load) || json_u64_at(answer, "function_count") ||
           json_warn(answer, err, "no function with any %s matches %s; `memprofctl top --sort cum` lists the names",
                     metric->name, functions.text);
}

static bool run(const struct query *asked, json_t *answer, struct err *err) {
    struct query settled = *asked, *query = &settled;
    const char *text = params_get(query->params, "function");
    uint64_t limit = DEFAULT_FUNCTIONS;
    struct pattern *pattern = NULL;
    struct err bad_pattern;
    if (!text)
        return err_set(err, ERR_USAGE, "give a pattern for the functions to list");
    if (!params_u64(query->params, "limit", 0, UINT32_MAX, &limit, err) || !view_check(query->params, err))
        return false;
    bool is_pattern = pattern_create(text, PATTERN_ANYWHERE, &pattern, &bad_pattern);
    bool ok = (is_pattern || bad_pattern.cause == ERR_USAGE) &&
              list_functions(query, (struct function_choice){text, pattern}, limit, answer, err);
    pattern_destroy(pattern);
    if (is_pattern || (ok && json_u64_at(answer, "function_count")))
        return ok;
    *err = bad_pattern;
    return err_prefix(err, "the functions' pattern");
}

const struct query_command query_source = {
    .name = "source",
    .right = RIGHT_READ,
    .params = {selection_params, source_params, metric_params, view_params},
    .run = run,
};
