#include "client/run/summary.h"

#include "client/answer.h"
#include "lib/analysis/tally.h"

/* The summary is for people, also where it lands in a log, and a C++ name can have thousands of characters. */
enum { ROWS = 10, WIDTH_IN_LOGS = 160 };

struct summary_ranking {
    struct params params;
    struct frames frames;
    struct view view;
    struct measure measure;
    struct tally tally;
    struct ranking ranking;
};

static void listing_deinit(struct summary_ranking *listing) {
    ranking_deinit(&listing->ranking);
    tally_deinit(&listing->tally);
    measure_deinit(&listing->measure);
    view_deinit(&listing->view);
    frames_deinit(&listing->frames);
    params_deinit(&listing->params);
}

static bool score_row(const void *tally, uint32_t row, struct score *out) {
    *out = (struct score){.first = (double)((const struct tally *)tally)->rows.at[row].flat[SIDE_MAIN].sum};
    return out->first > 0;
}

/* The standard library's allocations go to its callers, which are what a first look is after. */
static bool rank(struct summary_ranking *listing, const struct local_sum *sum, const char *metric_name,
                 struct symbols *symbols, struct err *err) {
    const struct profile *profile = &sum->profile;
    const struct metric *metric;
    return params_add(&listing->params, "metric", metric_name, err) &&
           params_add(&listing->params, "skip-std", "", err) &&
           metric_choose(&listing->params, profile->fields, &metric, err) &&
           symbols_resolve(symbols, &profile->stacks, NULL, &listing->frames, err) &&
           view_init(&listing->view, &profile->stacks, &listing->frames, sum->coverage.sources, &listing->params, NULL,
                     err) &&
           measure_init(&listing->measure, metric, profile, &listing->frames, &listing->params, err) &&
           tally_add(&listing->tally, SIDE_MAIN, &listing->view, &listing->measure, NULL, NULL, err) &&
           tally_rank(&listing->tally, score_row, &listing->tally, &listing->ranking, err);
}

static bool print_top(const char *title, const struct local_sum *sum, const char *metric, struct symbols *symbols,
                      struct err *err) {
    SCOPED(listing_deinit) struct summary_ranking listing = {.tally = {.by = BY_FUNCTION, .limit = ROWS}};
    json_auto_t *answer = json_pack("{s:s, s:[]}", "by", "function", "rows");
    if (!(answer || err_nomem(err)) || !rank(&listing, sum, metric, symbols, err))
        return false;
    const struct column columns[] = {
        {"BYTES", COLUMN_NUMBER}, {"SHARE", COLUMN_NUMBER}, answer_name_column(answer), {"SOURCE", COLUMN_PATH}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns, .width_in_files = WIDTH_IN_LOGS};
    double total = (double)listing.tally.total[SIDE_MAIN].sum;
    for (size_t i = 0; i < listing.ranking.best.len; i++) {
        const struct ranked_row *ranked = &listing.ranking.best.at[i];
        json_t *row;
        if (!tally_describe(&listing.tally, ranked->row, json_object_get(answer, "rows"), &row, err))
            return false;
        table_bytes(&table, ranked->score.first);
        table_percent(&table, ranked->score.first, total);
        table_style(&table, STYLE_DIM);
        answer_put_place(&table, answer, row);
    }
    putchar('\n');
    return table_line(STYLE_BOLD, err, "%s: %s", title, text_of_bytes(total).s) && table_print(&table, err);
}

bool summary_print(const struct recording *recording, struct symbols *symbols, struct err *err) {
    const struct local_sum *all = &recording->all;
    uint64_t samples = profile_total(&all->profile, FIELD_SAMPLES), processes = all->coverage.processes;
    bool is_estimate = profile_total(&all->profile, FIELD_ALLOC_VARIANCE) > 0, is_sparse = samples < 100;
    if ((recording->peak_bytes &&
         !print_top(processes > 1 ? "In use at the peak of the largest process" : "In use at the peak",
                    &recording->peak, "inuse_bytes", symbols, err)) ||
        (samples && !print_top("Allocated in all", all, "alloc_bytes", symbols, err)) ||
        (profile_total(&recording->peak.profile, FIELD_MAPPED_BYTES) &&
         !print_top("Mapped with mmap, at that peak", &recording->peak, "mapped_bytes", symbols, err)))
        return false;
    putchar('\n');
    return table_line(STYLE_DIM, err, "%s%s in %s. %s", is_estimate ? "Estimated from " : "",
                      text_of_many(samples, "sample").s, text_of_many(processes, "process").s,
                      is_sparse && (is_estimate || !samples)
                          ? "For so small a heap, --sample-bytes 1 counts every allocation."
                          : "-o heap.html draws the whole stacks.");
}
