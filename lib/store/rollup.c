/* Decides which roll-ups a cell of time should have. It asks the questions that users are likely to: for each series,
 * for each value of each label, and for the whole service. Where the plan for one reads too many blocks, their sum
 * becomes a roll-up. Questions with the same answer share one, and a roll-up that no plan uses is deleted. */
#include "lib/store/rollup.h"

#include "lib/store/plan.h"
#include "lib/store/scan.h"

enum {
    MANY_BLOCKS = 16,     /* always worth merging; roll-ups are then a small share of the disk */
    FEW_BLOCKS = 4,       /* worth merging once, when a cell has ended */
    FEW_TERMS_AT_TOP = 8, /* so that daily reports are merged at all */
    BLOCKS_PER_MERGE = 64,
    ROWS_PER_STEP = 8 << 20,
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
    uint32_t series;
};

struct tagging {
    uint32_t label, series;
};

struct tidy {
    struct upkeep *upkeep;
    struct chore *chore;
    int64_t end_ms;
    bool current; /* the present is inside the cell */
    VEC(struct item) items;
    struct string_set labels;
    struct key_set tagged;
    VEC(struct tagging) taggings;
    struct key_set used; /* ids of roll-ups */
    uint64_t rows_read;

    /* For the current run of kindred items. */
    enum term_kind kind;
    int64_t catalog;
    rollup_list rollups;
    term_list terms;
};

static void tidy_deinit(struct tidy *tidy) {
    vec_deinit(&tidy->items);
    string_set_deinit(&tidy->labels);
    key_set_deinit(&tidy->tagged);
    vec_deinit(&tidy->taggings);
    key_set_deinit(&tidy->used);
    vec_deinit(&tidy->rollups);
    vec_deinit(&tidy->terms);
}

enum { SOURCE_SHIFT = FIELD_COUNT, FAMILY_SHIFT = 28 };

static bool add_item(struct tidy *tidy, const struct report *report, enum family family, int64_t argument,
                     struct err *err) {
    uint32_t kinship = (uint32_t)family << FAMILY_SHIFT | (uint32_t)report->source << SOURCE_SHIFT | report->fields;
    struct item item = {{report->catalog, report->id, argument}, kinship, report->series->number};
    return vec_push(&tidy->items, item) || err_nomem(err);
}

static bool tag_series(struct tidy *tidy, const struct scanned_series *series, struct err *err) {
    struct tagging tagging = {.series = series->number};
    size_t known = tidy->tagged.keys.len;
    uint32_t id;
    if (!key_set_add(&tidy->tagged, series->number, &id, err))
        return false;
    for (size_t i = 0; id == known && i < series->label_count; i++) {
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
    if (!settled && chore->level == 0)
        chore->wake_ms = MAX(chore->wake_ms, report->end_ms);
    bool last_totals = report->source == SOURCE_MEMPROF_AGENT && report_is_dump(report) && settled &&
                       (report->traits & (TRAIT_CUMULATIVE | TRAIT_FOLLOWED | TRAIT_BLOCKLESS)) == TRAIT_CUMULATIVE;
    bool readable = report->detail != DETAIL_FOLDED;
    int64_t weight = (report->end_ms - report->from_ms) / (report_is_dump(report) ? 1 : HOUR_MS);
    return tag_series(tidy, report->series, err) &&
           (!(readable && report->fields & ~FIELDS_INUSE) ||
            add_item(tidy, report, FAMILY_COUNTED, report->base, err)) &&
           (!last_totals || add_item(tidy, report, FAMILY_LAST_TOTALS, 0, err)) &&
           (!(readable && settled && weight > 0) ||
            add_item(tidy, report, alone ? FAMILY_ALONE : FAMILY_STANDING, weight, err));
}

static size_t least_terms(const struct chore *chore) {
    return chore->level + 1 == ROLLUP_LEVELS ? FEW_TERMS_AT_TOP : MANY_BLOCKS;
}

static bool find_rollups(struct tidy *tidy, struct err *err) {
    return rollups_find(&tidy->upkeep->reader->db, tidy->catalog, tidy->kind, tidy->chore->start_ms, tidy->end_ms,
                        tidy->chore->level, &tidy->rollups, err);
}

/* A large roll-up is not written again for the sake of a few late profiles. */
static bool is_worth_merging(const struct tidy *tidy, const struct plan *plan) {
    size_t largest = plan->parts.len ? plan->parts.at[0].count : 1;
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
    return db_run(db, err, "INSERT INTO rollup VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", DB_INT(tidy->catalog),
                  DB_INT(tidy->chore->start_ms), DB_INT(tidy->chore->level), DB_INT(tidy->kind),
                  DB_INT(merged->terms.len), DB_INT(merged->terms.at[0].profile), DB_BLOB(buf_bytes(&merged->list)),
                  DB_BLOB(buf_bytes(&merged->data)));
}

static bool merge(struct tidy *tidy, const struct plan *plan, struct err *err) {
    struct upkeep *upkeep = tidy->upkeep;
    SCOPED(merged_deinit) struct merged merged = {.tidy = tidy};
    if (!choose_terms(plan, &merged.terms, err) ||
        !plan_merge(&upkeep->reader->db, tidy->kind, merged.terms.at, merged.terms.len, &tidy->rollups, &merged.data,
                    &tidy->rows_read, err))
        return false;
    terms_encode(merged.terms.at, merged.terms.len, &merged.list);
    return buf_ok(&merged.list, err) && upkeep_write(upkeep, insert_rollup, &merged, err) && find_rollups(tidy, err);
}

/* Makes the question whose terms have been gathered quick to answer, and empties the list. */
static bool tidy_question(struct tidy *tidy, struct err *err) {
    size_t count = tidy->terms.len;
    tidy->terms.len = 0;
    if (count < least_terms(tidy->chore))
        return true;
    terms_sort(tidy->terms.at, count);
    while (tidy->rows_read < ROWS_PER_STEP) {
        SCOPED(plan_deinit) struct plan plan = {0};
        uint32_t id;
        if (!plan_init(&plan, &tidy->upkeep->reader->db, tidy->kind, tidy->terms.at, count, &tidy->rollups, err))
            return false;
        if (!is_worth_merging(tidy, &plan)) {
            for (size_t i = 0; i < plan.parts.len; i++)
                if (!key_set_add(&tidy->used, (uint64_t)plan.parts.at[i].id, &id, err))
                    return false;
            break;
        }
        if (!merge(tidy, &plan, err))
            return false;
    }
    return true;
}

static bool gather(struct tidy *tidy, const struct item *items, size_t count, struct err *err) {
    if (!vec_reserve(&tidy->terms, count))
        return err_nomem(err);
    for (size_t i = 0; i < count; i++)
        tidy->terms.at[tidy->terms.len++] = items[i].term;
    return true;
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

/* Narrow questions come first, so that wider ones are built from their roll-ups. */
static bool tidy_kindred(struct tidy *tidy, const struct item *items, size_t count, struct err *err) {
    tidy->catalog = items[0].term.catalog;
    tidy->kind = items[0].kinship >> FAMILY_SHIFT >= FAMILY_STANDING ? TERM_WEIGHTED : TERM_COUNTED;
    if (!find_rollups(tidy, err))
        return false;
    for (size_t at = 0, end; at < count; at = end) {
        end = series_start(items, count, (uint64_t)items[at].series + 1);
        if (!gather(tidy, items + at, end - at, err) || !tidy_question(tidy, err))
            return false;
    }
    if (items[0].series == items[count - 1].series)
        return true;
    for (size_t i = 0; i < tidy->taggings.len; i++) {
        const struct tagging *tagging = &tidy->taggings.at[i];
        size_t at = series_start(items, count, tagging->series);
        bool last_of_label = i + 1 == tidy->taggings.len || tagging[1].label != tagging->label;
        if (!gather(tidy, items + at, series_start(items, count, (uint64_t)tagging->series + 1) - at, err) ||
            (last_of_label && !tidy_question(tidy, err)))
            return false;
    }
    return gather(tidy, items, count, err) && tidy_question(tidy, err);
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

typedef VEC(int64_t) id_list;

static bool delete_rollups(struct db *db, void *context, struct err *err) {
    const id_list *ids = context;
    for (size_t i = 0; i < ids->len; i++)
        if (!db_run(db, err, "DELETE FROM rollup WHERE id = ?", DB_INT(ids->at[i])))
            return false;
    return true;
}

static bool delete_unused(struct tidy *tidy, struct err *err) {
    const struct chore *chore = tidy->chore;
    SCOPED(vec_scoped) id_list unused = {0};
    SCOPED(rows_end) struct rows rows =
        db_rows(&tidy->upkeep->reader->db, err,
                "SELECT id FROM rollup WHERE catalog IN (SELECT id FROM catalog WHERE service = ?)"
                " AND start_ms = ? AND level = ?",
                DB_INT(chore->service), DB_INT(chore->start_ms), DB_INT(chore->level));
    while (rows_next(&rows))
        if (key_set_find(&tidy->used, (uint64_t)rows_int(&rows, 0)) == ID_NONE &&
            !vec_push(&unused, rows_int(&rows, 0)))
            return err_nomem(err);
    return rows_ok(&rows) &&
           (!unused.len || store_write(tidy->upkeep->store, MAY_BE_LOST, delete_rollups, &unused, err));
}

bool rollup_tidy(struct upkeep *upkeep, struct chore *chore, struct err *err) {
    SCOPED(tidy_deinit) struct tidy tidy = {.upkeep = upkeep, .chore = chore};
    tidy.end_ms = chore->start_ms + rollup_cell_ms(chore->level);
    tidy.current = rollup_cell_start(chore->level, upkeep->now_ms) == chore->start_ms;
    chore->wake_ms = TIME_NONE;
    if (!scan_period(&upkeep->reader->db, chore->service, chore->start_ms, tidy.end_ms, visit_report, &tidy, err))
        return false;
    if (tidy.current && chore->profiles)
        chore->wake_ms = tidy.end_ms;
    sort_unless_sorted(tidy.items.at, tidy.items.len, sizeof *tidy.items.at, compare_items);
    sort_unless_sorted(tidy.taggings.at, tidy.taggings.len, sizeof *tidy.taggings.at, compare_taggings);
    for (size_t at = 0, end = 0; at < tidy.items.len; at = end) {
        while (end < tidy.items.len && compare_kinship(&tidy.items.at[at], &tidy.items.at[end]) == 0)
            end++;
        if (end - at >= least_terms(chore) && !tidy_kindred(&tidy, tidy.items.at + at, end - at, err))
            return false;
    }
    chore->finished = tidy.rows_read < ROWS_PER_STEP;
    return !chore->finished || delete_unused(&tidy, err);
}
