#include "lib/store/select.h"

#include "lib/store/plan.h"
#include "lib/store/rollup.h"
#include "lib/store/scan.h"

/* A report, or a digest, whose in-use values stand at some time in the range. */
struct stand {
    int64_t id, catalog, from_ms, end_ms;
    field_set fields;
    uint8_t detail, source;
};

struct last_totals {
    struct term term;
    struct place place;
};

/* What one walk over a selection finds. */
struct survey {
    enum select_mode mode;
    field_set wanted;
    bool has_range;
    struct coverage coverage;
    struct key_set processes;
    int64_t earliest_ms; /* of anything visited */
    VEC(struct stand) stands;
    int64_t duration_ms; /* for which anything stands */
    term_list terms[TERM_KINDS];
    struct key_set agents; /* processes, numbered as in `last_totals` */
    VEC(struct last_totals) last_totals;
};

static void survey_deinit(struct survey *survey) {
    key_set_deinit(&survey->processes);
    key_set_deinit(&survey->agents);
    vec_deinit(&survey->stands);
    vec_deinit(&survey->last_totals);
    for (enum term_kind kind = 0; kind < TERM_KINDS; kind++)
        vec_deinit(&survey->terms[kind]);
}

static bool cover_dump(struct survey *survey, const struct report *report, struct err *err) {
    struct coverage *coverage = &survey->coverage;
    uint32_t number;
    coverage->profiles++;
    coverage->first_ms = time_sooner(coverage->first_ms, report->time_ms);
    coverage->last_ms = MAX(coverage->last_ms, report->time_ms);
    coverage->fields |= report->fields;
    coverage->sources |= SOURCE_BIT(report->source);
    if (!survey->has_range && report->fields & FIELDS_INUSE)
        coverage->moment_ms = MAX(coverage->moment_ms, report->time_ms);
    return report->detail != DETAIL_FULL || key_set_add(&survey->processes, (uint64_t)report->process, &number, err);
}

/* Cuts the stands to a range, and drops those that lie outside it. */
static void cut_stands(struct survey *survey, int64_t from_ms, int64_t until_ms) {
    size_t kept = 0;
    for (size_t i = 0; i < survey->stands.len; i++) {
        struct stand stand = survey->stands.at[i];
        stand.from_ms = MAX(stand.from_ms, from_ms);
        stand.end_ms = MIN(stand.end_ms, until_ms);
        if (stand.from_ms < stand.end_ms)
            survey->stands.at[kept++] = stand;
    }
    survey->stands.len = kept;
}

static bool add_stand(struct survey *survey, const struct report *report, struct err *err) {
    if (survey->stands.len == survey->stands.cap && survey->coverage.moment_ms != TIME_NONE) {
        cut_stands(survey, time_floor(survey->coverage.moment_ms, HOUR_MS), INT64_MAX);
        if (!vec_reserve(&survey->stands, survey->stands.len))
            return err_nomem(err);
    }
    struct stand stand = {report->id,     report->catalog,         report->from_ms,        report->end_ms,
                          report->fields, (uint8_t)report->detail, (uint8_t)report->source};
    return vec_push(&survey->stands, stand) || err_nomem(err);
}

static bool offer_last_totals(struct survey *survey, const struct report *report, struct err *err) {
    struct last_totals offered = {{report->catalog, report->id, 0}, report->place};
    uint32_t number;
    if (!key_set_add(&survey->agents, (uint64_t)report->process, &number, err))
        return false;
    if (number == survey->last_totals.len)
        return vec_push(&survey->last_totals, offered) || err_nomem(err);
    struct last_totals *held = &survey->last_totals.at[number];
    if (offered.place.rank != held->place.rank ? offered.place.rank > held->place.rank
                                               : place_compare(&offered.place, &held->place) > 0)
        *held = offered;
    return true;
}

static bool visit_report(void *context, const struct report *report, struct err *err) {
    struct survey *survey = context;
    survey->earliest_ms = MIN(survey->earliest_ms, report->time_ms);
    if ((report->selected && report_is_dump(report) && !cover_dump(survey, report, err)) ||
        (report->from_ms < report->end_ms && !add_stand(survey, report, err)))
        return false;
    if (!report->selected || !(report->fields & survey->wanted & ~FIELDS_INUSE))
        return true;
    if (survey->mode == SELECT_FOR_COMPILER && report->traits & TRAIT_CUMULATIVE)
        return !report_is_dump(report) || report->traits & TRAIT_BLOCKLESS || offer_last_totals(survey, report, err);
    return report->detail == DETAIL_FOLDED ||
           vec_push(&survey->terms[TERM_COUNTED], (struct term){report->catalog, report->id, report->base}) ||
           err_nomem(err);
}

/* Digests know only hours, so where they hold part of the moment, its hour takes its place. */
static void cut_to_moment(struct survey *survey) {
    int64_t moment_ms = survey->coverage.moment_ms;
    for (size_t i = 0; i < survey->stands.len; i++) {
        const struct stand *stand = &survey->stands.at[i];
        if (stand->detail == DETAIL_FOLDED && stand->from_ms <= moment_ms && moment_ms < stand->end_ms) {
            cut_stands(survey, time_floor(moment_ms, HOUR_MS), time_floor(moment_ms, HOUR_MS) + HOUR_MS);
            return;
        }
    }
    cut_stands(survey, moment_ms, moment_ms + 1);
}

static int compare_starts(const void *left, const void *right) {
    return ORDER(((const struct stand *)left)->from_ms, ((const struct stand *)right)->from_ms);
}

static bool weigh_stands(struct survey *survey, struct err *err) {
    int64_t covered_until_ms = 0;
    double stood_ms = 0;
    if (survey->coverage.moment_ms != TIME_NONE)
        cut_to_moment(survey);
    sort_unless_sorted(survey->stands.at, survey->stands.len, sizeof *survey->stands.at, compare_starts);
    for (size_t i = 0; i < survey->stands.len; i++) {
        const struct stand *stand = &survey->stands.at[i];
        struct term term = {stand->catalog, stand->id, stand->end_ms - stand->from_ms};
        if (stand->detail == DETAIL_DIGEST) {
            term.argument /= HOUR_MS;
        } else {
            stood_ms += (double)term.argument;
            survey->duration_ms += time_cover(&covered_until_ms, stand->from_ms, stand->end_ms);
            survey->coverage.fields |= stand->fields & FIELDS_INUSE;
            survey->coverage.sources |= SOURCE_BIT(stand->source);
        }
        if (stand->fields & survey->wanted & FIELDS_INUSE && stand->detail != DETAIL_FOLDED && term.argument &&
            !vec_push(&survey->terms[TERM_WEIGHTED], term))
            return err_nomem(err);
    }
    survey->coverage.standing = survey->duration_ms ? stood_ms / (double)survey->duration_ms : 0;
    vec_deinit(&survey->stands);
    return true;
}

static bool survey_selection(struct survey *survey, struct db *db, const struct selection *selection, struct err *err) {
    struct selection narrowed = *selection;
    bool for_compiler = survey->mode == SELECT_FOR_COMPILER;
    survey->has_range = selection->since_ms != TIME_NONE || selection->until_ms != TIME_NONE;
    survey->coverage = (struct coverage){.first_ms = TIME_NONE, .last_ms = TIME_NONE, .moment_ms = TIME_NONE};
    survey->earliest_ms = TIME_MAX_MS;
    if (for_compiler && !(narrowed.sources = SOURCES_MEMPROF & (selection->sources ? selection->sources : ~0U)))
        return true;
    if (!scan_reports(db, &narrowed, for_compiler ? SCAN_WHOLE_ROWS : SCAN_INDEX_ONLY, visit_report, survey,
                      &survey->coverage.coarse, err))
        return false;
    survey->coverage.processes = survey->processes.keys.len;
    for (size_t i = 0; i < survey->last_totals.len; i++)
        if (!vec_push(&survey->terms[TERM_COUNTED], survey->last_totals.at[i].term))
            return err_nomem(err);
    return weigh_stands(survey, err);
}

bool store_cover(struct store_reader *reader, const struct selection *selection, struct coverage *out,
                 struct err *err) {
    SCOPED(survey_deinit) struct survey survey = {0};
    if (!survey_selection(&survey, &reader->db, selection, err))
        return false;
    *out = survey.coverage;
    return true;
}

/* Sums the terms of one kind and catalog, which begin at *at, and steps over them. */
static bool sum_terms(const struct survey *survey, struct db *db, enum term_kind kind, int64_t catalog, size_t *at,
                      struct sum *sum, struct err *err) {
    const term_list *terms = &survey->terms[kind];
    SCOPED(vec_scoped) rollup_list rollups = {0};
    SCOPED(plan_deinit) struct plan plan = {0};
    size_t first = *at;
    while (*at < terms->len && terms->at[*at].catalog == catalog)
        ++*at;
    return first == *at ||
           (rollups_find(db, catalog, kind, rollup_cell_start(ROLLUP_LEVELS - 1, survey->earliest_ms),
                         MAX(survey->coverage.last_ms, survey->earliest_ms) + 1, ROLLUP_LEVELS, &rollups, err) &&
            plan_init(&plan, db, kind, terms->at + first, *at - first, &rollups, err) &&
            plan_run(&plan, db, survey->wanted, sum, err));
}

static void weighted_columns_deinit(struct weighted_columns *columns) {
    FOR_EACH_FIELD (field, FIELDS_INUSE)
        vec_deinit(&columns->of[field]);
}

static bool sum_catalogs(struct survey *survey, struct db *db, struct loan *loan, struct profile *out,
                         struct err *err) {
    SCOPED(weighted_columns_deinit) struct weighted_columns weighted = {0};
    size_t at[TERM_KINDS] = {0};
    for (enum term_kind kind = 0; kind < TERM_KINDS; kind++)
        terms_sort(survey->terms[kind].at, survey->terms[kind].len);
    for (;;) {
        int64_t catalog = INT64_MAX;
        for (enum term_kind kind = 0; kind < TERM_KINDS; kind++)
            if (at[kind] < survey->terms[kind].len)
                catalog = MIN(catalog, survey->terms[kind].at[at[kind]].catalog);
        if (catalog == INT64_MAX)
            break;
        SCOPED(sum_deinit) struct sum sum = {0};
        if (!sum_init(&sum, db, catalog, err) ||
            !sum_terms(survey, db, TERM_COUNTED, catalog, &at[TERM_COUNTED], &sum, err) ||
            !sum_terms(survey, db, TERM_WEIGHTED, catalog, &at[TERM_WEIGHTED], &sum, err) ||
            !sum_emit(&sum, db, catalog, loan, out, &weighted, err))
            return false;
    }
    FOR_EACH_FIELD (field, out->fields & FIELDS_INUSE)
        for (size_t id = 0; id < weighted.of[field].len; id++)
            out->columns[field][id] = weighted_average(weighted.of[field].at[id], survey->duration_ms);
    return true;
}

bool store_select(struct store_reader *reader, const struct selection *selection, enum select_mode mode,
                  field_set fields, struct loan *loan, struct profile *out, struct coverage *coverage,
                  struct err *err) {
    SCOPED(survey_deinit) struct survey survey = {.mode = mode, .wanted = fields & FIELDS_ALL};
    if (!survey_selection(&survey, &reader->db, selection, err) ||
        !profile_extend(out, survey.wanted & survey.coverage.fields, err) ||
        !sum_catalogs(&survey, &reader->db, loan, out, err))
        return false;
    if (coverage)
        *coverage = survey.coverage;
    return true;
}
