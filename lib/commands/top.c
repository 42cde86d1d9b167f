/* Where a metric is greatest. */
#include "lib/commands/common/totals.h"

struct top {
    struct tally tally;
    const struct metric *metric;
};

static void top_deinit(struct top *top) {
    tally_deinit(&top->tally);
}

static bool score_row(const void *context, uint32_t id, struct score *out) {
    const struct top *top = context;
    const struct tally_row *row = &top->tally.rows.at[id];
    double flat = amount_value(top->metric, row->flat[SIDE_MAIN]), cum = amount_value(top->metric, row->cum[SIDE_MAIN]);
    *out = top->tally.by_cum ? (struct score){cum, flat} : (struct score){flat, cum};
    return !amount_is_empty(row->cum[SIDE_MAIN]);
}

static bool put_rows(const struct top *top, json_t *answer, struct err *err) {
    SCOPED(ranking_deinit) struct ranking ranking = {0};
    json_t *rows = json_array();
    if (!json_put(answer, "rows", rows, err) || !tally_rank(&top->tally, score_row, top, &ranking, err))
        return false;
    for (size_t i = 0; i < ranking.best.len; i++) {
        const struct tally_row *row = &top->tally.rows.at[ranking.best.at[i].row];
        json_t *object;
        if (!tally_describe(&top->tally, ranking.best.at[i].row, rows, &object, err) ||
            !amount_put(object, "flat", top->metric, row->flat[SIDE_MAIN], err) ||
            !amount_put(object, "cum", top->metric, row->cum[SIDE_MAIN], err) ||
            (top->metric->divisor && !json_put(object, "objects", json_of_u64(row->flat[SIDE_MAIN].objects), err)))
            return false;
    }
    return json_put(answer, "row_count", json_of_u64(ranking.candidates), err);
}

static bool run(const struct query *asked, json_t *answer, struct err *err) {
    struct query settled = *asked, *query = &settled;
    SCOPED(top_deinit) struct top top = {0};
    SCOPED(load_deinit) struct load load = LOAD_INIT;
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    if (!tally_read(&top.tally, query->params, err) || !view_check(query->params, err) ||
        !query_open_reader(query, &reader, err) || !load_select(&load, query, reader, err) ||
        !load_settle_metric(&load, query, answer, err) ||
        !load_choose_metric(load.available, query, answer, &top.metric, err) ||
        !tally_fit_metric(&top.tally, top.metric, BY_PROCESS, query->params, err) ||
        !totals_tally(&load, query, reader, top.metric, &top.tally, SIDE_MAIN, answer, err))
        return false;
    struct amount total = top.tally.total[SIDE_MAIN], matched = top.tally.matched[SIDE_MAIN];
    if (!amount_is_empty(total) && amount_is_empty(matched) &&
        !json_warn(answer, err, "no stack of the selection passes --focus and --ignore"))
        return false;
    return tally_describe_by(&top.tally, answer, err) && amount_put(answer, "total", top.metric, total, err) &&
           amount_put(answer, "matched", top.metric, matched, err) && put_rows(&top, answer, err);
}

const struct query_command query_top = {
    .name = "top",
    .right = RIGHT_READ,
    .params = {selection_params, tally_params, metric_params, view_params},
    .run = run,
};
