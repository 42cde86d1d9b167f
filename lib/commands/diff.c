/* What changed from a base selection to the main one. */
#include "lib/commands/common/moments.h"
#include "lib/commands/common/per.h"
#include "lib/commands/common/totals.h"

#include <math.h>

static const struct param_spec diff_params[] = {
    PER_PARAM_SPEC,
    {.name = "fail-above", .value = "GROWTH", .help = "exit with 1 if the total grew by more, such as 5% or 100MiB"},
    {0},
};

struct diff {
    struct tally tally;
    const struct metric *metric;
    enum per per;
    double divisors[SIDE_COUNT];
    const char *allowed_text; /* --fail-above, or NULL */
    double allowed;
    bool allowed_is_percent;
};

static void diff_deinit(struct diff *diff) {
    tally_deinit(&diff->tally);
}

static bool read_allowed_growth(struct diff *diff, const struct params *params, struct err *err) {
    const char *text = diff->allowed_text = params_get(params, "fail-above");
    const char *rest = text ? text_take_decimal(text, &diff->allowed) : "";
    rest = rest ? rest + strspn(rest, " ") : NULL;
    diff->allowed_is_percent = rest && strcmp(rest, "%") == 0;
    if (rest && (!*rest || diff->allowed_is_percent))
        return true;
    uint64_t bytes;
    int64_t ms;
    if (strcmp(diff->metric->unit, "bytes") == 0 && text_to_size(text, &bytes, err))
        diff->allowed = (double)bytes;
    else if (strcmp(diff->metric->unit, "milliseconds") == 0 && duration_parse(text, &ms, err))
        diff->allowed = (double)ms;
    else
        return err_set(err, ERR_USAGE,
                       "--fail-above: \"%.80s\" is neither a percentage, such as 5%%, nor an amount of %s", text,
                       diff->metric->name);
    return true;
}

static double value_of(const struct diff *diff, const struct amount *amounts, enum side side) {
    return amount_value(diff->metric, amounts[side]) / diff->divisors[side];
}

static bool is_exact(const struct diff *diff) {
    return !diff->metric->divisor && diff->per == PER_NOTHING;
}

static double change_of(const struct diff *diff, const struct amount *amounts) {
    uint64_t now = amounts[SIDE_MAIN].sum, before = amounts[SIDE_BASE].sum;
    if (is_exact(diff))
        return now >= before ? (double)(now - before) : -(double)(before - now);
    return value_of(diff, amounts, SIDE_MAIN) - value_of(diff, amounts, SIDE_BASE);
}

/* Puts the main side's value, the base's, the change and, if it has one, its standard error under these keys. */
static bool put_values(const struct diff *diff, const struct amount *amounts, const char *const keys[static 4],
                       json_t *object, struct err *err) {
    for (enum side side = 0; side < SIDE_COUNT; side++)
        if (!json_put(object, keys[side],
                      is_exact(diff) ? json_of_u64(amounts[side].sum) : json_real(value_of(diff, amounts, side)), err))
            return false;
    int64_t change;
    bool whole = is_exact(diff) && !__builtin_sub_overflow(amounts[SIDE_MAIN].sum, amounts[SIDE_BASE].sum, &change);
    double error = hypot(amount_error(amounts[SIDE_MAIN]) / diff->divisors[SIDE_MAIN],
                         amount_error(amounts[SIDE_BASE]) / diff->divisors[SIDE_BASE]);
    return json_put(object, keys[2], whole ? json_integer(change) : json_real(change_of(diff, amounts)), err) &&
           (error == 0 || json_put(object, keys[3], json_of_u64((uint64_t)error), err));
}

static bool score_row(const void *context, uint32_t id, struct score *out) {
    const struct diff *diff = context;
    const struct tally_row *row = &diff->tally.rows.at[id];
    double flat = fabs(change_of(diff, row->flat)), cum = fabs(change_of(diff, row->cum));
    *out = diff->tally.by_cum ? (struct score){cum, flat} : (struct score){flat, cum};
    return flat > 0 || cum > 0;
}

static bool put_rows(const struct diff *diff, json_t *answer, struct err *err) {
    SCOPED(ranking_deinit) struct ranking ranking = {0};
    json_t *rows = json_array();
    if (!json_put(answer, "rows", rows, err) || !tally_rank(&diff->tally, score_row, diff, &ranking, err))
        return false;
    for (size_t i = 0; i < ranking.best.len; i++) {
        const struct tally_row *row = &diff->tally.rows.at[ranking.best.at[i].row];
        json_t *object;
        if (!tally_describe(&diff->tally, ranking.best.at[i].row, rows, &object, err) ||
            !put_values(diff, row->flat, (const char *[]){"value", "base", "change", "change_error"}, object, err) ||
            !put_values(diff, row->cum, (const char *[]){"cum", "base_cum", "cum_change", "cum_change_error"}, object,
                        err))
            return false;
    }
    return json_put(answer, "row_count", json_of_u64(ranking.candidates), err);
}

static bool put_verdict(const struct diff *diff, json_t *answer, struct err *err) {
    double change = change_of(diff, diff->tally.matched), base = value_of(diff, diff->tally.matched, SIDE_BASE);
    bool failed = diff->allowed_is_percent ? change * 100 > diff->allowed * base : change > diff->allowed;
    return json_put(answer, "fail_above", json_of_text(diff->allowed_text), err) &&
           json_put(answer, "failed", json_boolean(diff->allowed_text && failed), err);
}

/* A side without data is an error, so that a mistyped flag cannot pass a check. */
static bool check_side(const struct load *load, enum side side, struct store_reader *reader, struct err *err) {
    return load->available || load_explain_empty(load, reader, err) ||
           (side == SIDE_BASE && err_prefix(err, "the base"));
}

static bool compare(struct diff *diff, const struct query *query, json_t *answer, struct err *err) {
    SCOPED(load_deinit) struct load main_load = LOAD_INIT;
    SCOPED(load_deinit) struct load base = LOAD_INIT;
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    if (!query_open_reader(query, &reader, err) || !load_select(&main_load, query, reader, err) ||
        !load_select_base(&base, &main_load, query, reader, err) || !check_side(&main_load, SIDE_MAIN, reader, err) ||
        !check_side(&base, SIDE_BASE, reader, err))
        return false;
    if (!(main_load.available & base.available))
        return err_set(err, ERR_UNSUPPORTED, "the selection and the base have no metric in common");
    if (!load_choose_metric(main_load.available & base.available, query, answer, &diff->metric, err) ||
        !per_read(query->params, diff->metric, &diff->per, err) || !read_allowed_growth(diff, query->params, err) ||
        !tally_fit_metric(&diff->tally, diff->metric, BY_PART, query->params, err) ||
        !moments_choose(&main_load, &base, diff->metric, reader, answer, err))
        return false;
    struct load *const loads[SIDE_COUNT] = {&main_load, &base};
    for (enum side side = 0; side < SIDE_COUNT; side++)
        if (!totals_tally(loads[side], query, reader, diff->metric, &diff->tally, side, answer, err) ||
            !per_divisor(diff->per, diff->metric, loads[side], &diff->divisors[side], err))
            return false;
    return true;
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(diff_deinit) struct diff diff = {0};
    if (!tally_read(&diff.tally, query->params, err))
        return false;
    if (diff.tally.by == BY_STACK)
        diff.tally.by = BY_CALL_CHAIN;
    return view_check(query->params, err) && compare(&diff, query, answer, err) &&
           tally_describe_by(&diff.tally, answer, err) &&
           json_put(answer, "per", json_of_text(per_name(diff.per)), err) &&
           put_values(&diff, diff.tally.matched, (const char *[]){"total", "base_total", "change", "change_error"},
                      answer, err) &&
           put_verdict(&diff, answer, err) && put_rows(&diff, answer, err);
}

const struct query_command query_diff = {
    .name = "diff",
    .right = RIGHT_READ,
    .params = {selection_params, base_params, tally_params, diff_params, metric_params, view_params},
    .run = run,
};
