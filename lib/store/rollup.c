/* Decides which roll-ups a cell of time should have. It asks the questions that users are likely to: for each series,
 * for each value of each label, and for the whole service. Where the plan for one reads too many blocks, their sum
 * becomes a roll-up. Questions with the same answer share one, and a roll-up that no plan uses is deleted.
 * Once the cell has ended and its reports have settled, the plans are kept as the recipes of its summary. */
#include "lib/store/rollup.h"

#include "lib/store/scan.h"
#include "lib/store/summary.h"

enum {
    MANY_BLOCKS = 16,     /* always worth merging; roll-ups are then a small share of the disk */
    FEW_BLOCKS = 4,       /* worth merging once, when a cell has ended */
    FEW_TERMS_AT_TOP = 8, /* so that daily reports are merged at all */
    BLOCKS_PER_MERGE = 64,
    ROWS_PER_STEP = 8 << 20,
    /* Below these, a summary is hardly quicker to read than its profiles. */
    SUMMARY_PROFILES = 16,
    SUMMARY_PROFILES_PER_SERIES = 4,
};

/* The sets of terms that answers use. */
enum family {
    FAMILY_COUNTED,
    FAMILY_LAST_TOTALS, /* of processes with an agent, for the compiler */
    FAMILY_STANDING,
    FAMILY_ALONE, /* a process's only report; these tend to stand equally long, and so serve for a moment too */
};

struct item {
    struct term term;
    uint32_t kinship; /* family, source and fields: only items that agree in it, and in catalog, are merged */
    uint32_t series;  /* its number in the tidy */
};

struct tagging {
    uint32_t label, series;
};

typedef VEC(int64_t) id_list;

struct tidy {
    struct upkeep *upkeep;
    struct chore *chore;
    int64_t end_ms;
    bool current;   /* the present is inside the cell */
    bool unsettled; /* some term is missing from the items */
    VEC(struct item) items;
    struct key_set series; /* ids */
    struct string_set labels;
    VEC(struct tagging) taggings;
    struct key_set used; /* ids of roll-ups */
    id_list unused;
    uint64_t rows_read;

    bool summarizing;
    struct summary_draft summary;

    /* For the current run of kindred items, and the current question about them. */
    struct kindred kindred;
    rollup_list rollups;
    term_list terms;
    id_list asked_series;
};

static void tidy_deinit(struct tidy *tidy) {
    vec_deinit(&tidy->items);
    key_set_deinit(&tidy->series);
    string_set_deinit(&tidy->labels);
    vec_deinit(&tidy->taggings);
    key_set_deinit(&tidy->used);
    vec_deinit(&tidy->unused);
    summary_draft_deinit(&tidy->summary);
    vec_deinit(&tidy->rollups);
    vec_deinit(&tidy->terms);
    vec_deinit(&tidy->asked_series);
}

enum { SOURCE_SHIFT = STORED_FIELD_COUNT, FAMILY_SHIFT = 28 };

static bool add_item(struct tidy *tidy, const struct report *report, uint32_t series, enum family family,
                     int64_t argument, struct err *err) {
    uint32_t kinship = (uint32_t)family << FAMILY_SHIFT | (uint32_t)report->source << SOURCE_SHIFT | report->fields;
    struct item item = {{report->catalog, report->id, argument}, kinship, series};
    return vec_push(&tidy->items, item) || err_nomem(err);
}

static bool number_series(struct tidy *tidy, const struct scanned_series *series, uint32_t *number, struct err *err) {
    size_t known = tidy->series.keys.len;
    if (!key_set_add(&tidy->series, (uint64_t)series->id, number, err))
        return false;
    struct tagging tagging = {.series = *number};
    for (size_t i = 0; *number == known && i < series->label_count; i++) {
        struct bytes pair = scanned_label_bytes(&series->labels[i]);
        if (!string_set_add(&tidy->labels, pair.data, pair.len, &tagging.label, err))
            return false;
        if (!vec_push(&tidy->taggings, tagging))
            return err_nomem(err);
    }
    return true;
}

static bool visit_report(void *context, const struct report *report, struct err *err) {
    struct tidy *tidy = context;
    struct chore *chore = tidy->chore;
    int64_t now_ms = tidy->upkeep->now_ms;
    chore->profiles++;
    if (chore->level > 0 &&
        rollup_cell_start(chore->level - 1, report->time_ms) == rollup_cell_start(chore->level - 1, now_ms))
        return true; /* that part is still growing */

    /* The next report will change the terms of a running process's newest one. */
    bool alone = !(report->traits & (TRAIT_FOLLOWS | TRAIT_FOLLOWED));
    bool settled = alone || report->traits & TRAIT_FOLLOWED || report->end_ms <= MAX(now_ms, report->from_ms);
    tidy->unsettled |= !settled;
    if (!settled && chore->level == 0)
        chore->wake_ms = MAX(chore->wake_ms, report->end_ms);
    bool last_totals = report->source == SOURCE_MEMPROF_AGENT && report_is_dump(report) && settled &&
                       (report->traits & (TRAIT_CUMULATIVE | TRAIT_FOLLOWED | TRAIT_BLOCKLESS)) == TRAIT_CUMULATIVE;
    bool readable = report->detail != DETAIL_FOLDED;
    int64_t weight = (report->end_ms - report->from_ms) / (report_is_dump(report) ? 1 : HOUR_MS);
    uint32_t series;
    return number_series(tidy, report->series, &series, err) &&
           (!(readable && report->fields & ~FIELDS_INUSE) ||
            add_item(tidy, report, series, FAMILY_COUNTED, report->base, err)) &&
           (!last_totals || add_item(tidy, report, series, FAMILY_LAST_TOTALS, 0, err)) &&
           (!(readable && settled && weight > 0) ||
            add_item(tidy, report, series, alone ? FAMILY_ALONE : FAMILY_STANDING, weight, err));
}

static size_t least_terms(const struct chore *chore) {
    return chore->level + 1 == ROLLUP_LEVELS ? FEW_TERMS_AT_TOP : MANY_BLOCKS;
}

static bool find_rollups(struct tidy *tidy, struct err *err) {
    struct period cell = {tidy->chore->start_ms, tidy->end_ms};
    return rollups_find(&tidy->upkeep->reader->db, tidy->kindred.catalog, tidy->kindred.kind, &cell, 1,
                        tidy->chore->level, &tidy->rollups, err);
}

/* A large roll-up is not written again for the sake of a few late profiles. */
static bool is_worth_merging(const struct tidy *tidy, const struct plan *plan) {
    size_t largest = plan->parts.len ? plan->parts.at[0].count : 1;
    if (plan->count < least_terms(tidy->chore))
        return false;
    return plan->blocks >= MANY_BLOCKS ||
           (!tidy->current && plan->blocks >= FEW_BLOCKS && plan->count - largest >= largest / FEW_BLOCKS);
}

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The terms of the plan's smallest parts, and then of its single blocks, up to the size of one merge. */
static bool choose_terms(const struct plan *plan, term_list *chosen, struct err *err) {
    size_t parts = MIN(plan->parts.len, BLOCKS_PER_MERGE);
    size_t singles = BLOCKS_PER_MERGE - parts;
    int64_t divisor = 0;
    for (size_t i = 0; i < plan->count; i++) {
        bool single = plan->part_of[i] == ID_NONE;
        if (single ? singles == 0 : plan->part_of[i] < plan->parts.len - parts)
            continue;
        singles -= single;
        if (!vec_push(chosen, plan->terms[i]))
            return err_nomem(err);
        if (plan->kind == TERM_WEIGHTED)
            divisor = greatest_common_divisor(divisor, plan->terms[i].argument);
    }
    for (size_t i = 0; divisor > 1 && i < chosen->len; i++)
        chosen->at[i].argument /= divisor;
    return true;
}

struct merged {
    const struct tidy *tidy;
    term_list terms;
    struct buf list, data;
};

static void merged_deinit(struct merged *merged) {
    vec_deinit(&merged->terms);
    buf_deinit(&merged->list);
    buf_deinit(&merged->data);
}

static bool insert_rollup(struct db *db, void *context, struct err *err) {
    const struct merged *merged = context;
    const struct tidy *tidy = merged->tidy;
    return db_run(db, err, "INSERT INTO rollup VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", DB_INT(tidy->kindred.catalog),
                  DB_INT(tidy->chore->start_ms), DB_INT(tidy->chore->level), DB_INT(tidy->kindred.kind),
                  DB_INT(merged->terms.len), DB_INT(merged->terms.at[0].profile), DB_BLOB(buf_bytes(&merged->list)),
                  DB_BLOB(buf_bytes(&merged->data)));
}

static bool merge(struct tidy *tidy, const struct plan *plan, struct err *err) {
    struct upkeep *upkeep = tidy->upkeep;
    SCOPED(merged_deinit) struct merged merged = {.tidy = tidy};
    if (!choose_terms(plan, &merged.terms, err) ||
        !plan_merge(&upkeep->reader->db, tidy->kindred.kind, merged.terms.at, merged.terms.len, &tidy->rollups,
                    &merged.data, &tidy->rows_read, err))
        return false;
    terms_encode(merged.terms.at, merged.terms.len, &merged.list);
    return buf_ok(&merged.list, err) && upkeep_write(upkeep, insert_rollup, &merged, err) && find_rollups(tidy, err);
}

static bool keep_plan(struct tidy *tidy, const struct plan *plan, bool as_recipe, struct err *err) {
    for (size_t i = 0; i < plan->parts.len; i++)
        if (!key_set_add(&tidy->used, (uint64_t)plan->parts.at[i].id, &(uint32_t){0}, err))
            return false;
    return !as_recipe || recipe_writer_add(&tidy->summary.recipes, &tidy->kindred, tidy->asked_series.at,
                                           tidy->asked_series.len, plan, err);
}

/* Makes the question whose terms have been gathered quick to answer. */
static bool tidy_question(struct tidy *tidy, bool as_recipe, struct err *err) {
    if (tidy->terms.len < least_terms(tidy->chore) && !(as_recipe && tidy->asked_series.len == 1))
        return true;
    terms_sort(tidy->terms.at, tidy->terms.len);
    while (tidy->rows_read < ROWS_PER_STEP) {
        SCOPED(plan_deinit) struct plan plan = {0};
        if (!plan_init(&plan, &tidy->upkeep->reader->db, tidy->kindred.kind, tidy->terms.at, tidy->terms.len,
                       &tidy->rollups, err))
            return false;
        if (!is_worth_merging(tidy, &plan))
            return keep_plan(tidy, &plan, as_recipe, err);
        if (!merge(tidy, &plan, err))
            return false;
    }
    return true;
}

static void begin_question(struct tidy *tidy) {
    tidy->terms.len = tidy->asked_series.len = 0;
}

/* The first of the items, which are sorted by series, whose series is not below that one. */
static size_t series_start(const struct item *items, size_t count, uint64_t series) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + ((high - low) / 2);
        if (items[middle].series < series)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Adds a series to the question, if it has any of the items. */
static bool gather(struct tidy *tidy, const struct item *items, size_t count, uint32_t series, struct err *err) {
    size_t at = series_start(items, count, series);
    size_t end = series_start(items, count, (uint64_t)series + 1);
    if (at < end &&
        (!vec_reserve(&tidy->terms, end - at) || !vec_push(&tidy->asked_series, (int64_t)tidy->series.keys.at[series])))
        return err_nomem(err);
    for (; at < end; at++)
        tidy->terms.at[tidy->terms.len++] = items[at].term;
    return true;
}

/* A label of one series, or of all, asks nothing new. */
static bool tidy_labels(struct tidy *tidy, const struct item *items, size_t count, bool as_recipe, struct err *err) {
    const struct tagging *taggings = tidy->taggings.at;
    for (size_t at = 0, end = 0; at < tidy->taggings.len; at = end) {
        begin_question(tidy);
        for (; end < tidy->taggings.len && taggings[end].label == taggings[at].label; end++)
            if (!gather(tidy, items, count, taggings[end].series, err))
                return false;
        if (tidy->asked_series.len > 1 && tidy->terms.len < count && !tidy_question(tidy, as_recipe, err))
            return false;
    }
    return true;
}

/* Narrow questions come first, so that wider ones are built from their roll-ups. */
static bool tidy_kindred(struct tidy *tidy, const struct item *items, size_t count, struct err *err) {
    enum family family = items[0].kinship >> FAMILY_SHIFT;
    bool as_recipe = tidy->summarizing && family != FAMILY_LAST_TOTALS;
    if (count < least_terms(tidy->chore) && !as_recipe)
        return true;
    tidy->kindred = (struct kindred){
        .number = tidy->kindred.number + 1,
        .catalog = items[0].term.catalog,
        .kind = family >= FAMILY_STANDING ? TERM_WEIGHTED : TERM_COUNTED,
        .source = (items[0].kinship & ((1U << FAMILY_SHIFT) - 1)) >> SOURCE_SHIFT,
        .fields = items[0].kinship & FIELDS_STORED,
    };
    if (!find_rollups(tidy, err))
        return false;
    for (size_t at = 0; at < count; at += tidy->terms.len) {
        begin_question(tidy);
        if (!gather(tidy, items, count, items[at].series, err) || !tidy_question(tidy, as_recipe, err))
            return false;
    }
    if (items[0].series == items[count - 1].series)
        return true;
    if (!tidy_labels(tidy, items, count, as_recipe, err))
        return false;
    begin_question(tidy);
    while (tidy->terms.len < count)
        if (!gather(tidy, items, count, items[tidy->terms.len].series, err))
            return false;
    return tidy_question(tidy, as_recipe, err);
}

static int compare_kinship(const struct item *a, const struct item *b) {
    return a->term.catalog != b->term.catalog ? ORDER(a->term.catalog, b->term.catalog) : ORDER(a->kinship, b->kinship);
}

static int compare_items(const void *left, const void *right) {
    int order = compare_kinship(left, right);
    return order ? order : ORDER(((const struct item *)left)->series, ((const struct item *)right)->series);
}

static int compare_taggings(const void *left, const void *right) {
    return ORDER(((const struct tagging *)left)->label, ((const struct tagging *)right)->label);
}

static bool begin_summary(struct tidy *tidy, struct err *err) {
    const struct chore *chore = tidy->chore;
    size_t least = MAX(SUMMARY_PROFILES, SUMMARY_PROFILES_PER_SERIES * tidy->series.keys.len);
    struct cell cell = {chore->service, chore->start_ms, chore->level};
    tidy->summarizing = !tidy->current && !tidy->unsettled && chore->profiles >= least;
    return !tidy->summarizing || summary_draft_init(&tidy->summary, &tidy->upkeep->reader->db, cell, err);
}

static bool write_outcome(struct db *db, void *context, struct err *err) {
    struct tidy *tidy = context;
    const struct chore *chore = tidy->chore;
    for (size_t i = 0; i < tidy->unused.len; i++)
        if (!db_run(db, err, "DELETE FROM rollup WHERE id = ?", DB_INT(tidy->unused.at[i])))
            return false;
    return (!tidy->unused.len || summary_drop(db, chore->level, chore->service, chore->start_ms, err)) &&
           (!tidy->summarizing || summary_draft_store(&tidy->summary, db, err));
}

static bool find_unused(struct tidy *tidy, struct err *err) {
    const struct chore *chore = tidy->chore;
    SCOPED(rows_end) struct rows rows =
        db_rows(&tidy->upkeep->reader->db, err,
                "SELECT id FROM rollup WHERE catalog IN (SELECT id FROM catalog WHERE service = ?)"
                " AND start_ms = ? AND level = ?",
                DB_INT(chore->service), DB_INT(chore->start_ms), DB_INT(chore->level));
    while (rows_next(&rows))
        if (key_set_find(&tidy->used, (uint64_t)rows_int(&rows, 0)) == ID_NONE &&
            !vec_push(&tidy->unused, rows_int(&rows, 0)))
            return err_nomem(err);
    return rows_ok(&rows);
}

bool rollup_tidy(struct upkeep *upkeep, struct chore *chore, struct err *err) {
    SCOPED(tidy_deinit) struct tidy tidy = {.upkeep = upkeep, .chore = chore};
    struct scan_visitor visitor = {.context = &tidy, .report = visit_report};
    tidy.end_ms = chore->start_ms + rollup_cell_ms(chore->level);
    tidy.current = rollup_cell_start(chore->level, upkeep->now_ms) == chore->start_ms;
    chore->wake_ms = TIME_NONE;
    if (!scan_period(&upkeep->reader->db, chore->service, chore->start_ms, tidy.end_ms, &visitor, err) ||
        !begin_summary(&tidy, err))
        return false;
    if (tidy.current && chore->profiles)
        chore->wake_ms = tidy.end_ms;
    sort_unless_sorted(tidy.items.at, tidy.items.len, sizeof *tidy.items.at, compare_items);
    sort_unless_sorted(tidy.taggings.at, tidy.taggings.len, sizeof *tidy.taggings.at, compare_taggings);
    for (size_t at = 0, end = 0; at < tidy.items.len; at = end) {
        while (end < tidy.items.len && compare_kinship(&tidy.items.at[at], &tidy.items.at[end]) == 0)
            end++;
        if (!tidy_kindred(&tidy, tidy.items.at + at, end - at, err))
            return false;
    }
    chore->finished = tidy.rows_read < ROWS_PER_STEP;
    if (!chore->finished)
        return true;
    return find_unused(&tidy, err) &&
           (!(tidy.unused.len || tidy.summarizing) || upkeep_write(upkeep, write_outcome, &tidy, err));
}
