#include "lib/store/select.h"

#include "lib/store/rollup.h"
#include "lib/store/scan.h"

/* What is to be summed of one catalog: terms, which still need a plan, and the addends of recipes. */
struct portion {
    term_list terms[TERM_KINDS];
    VEC(struct period) periods; /* that hold the terms' profiles, and so the roll-ups that can serve them */
    int64_t run_ms;             /* of the last period */
    addend_list addends;
};

struct last_totals {
    struct term term;
    struct place place;
};

/* What the walks over a selection find. */
struct survey {
    enum select_mode mode;
    field_set wanted;
    struct string_set *services; /* may be NULL */
    struct coverage coverage;
    struct key_set processes;
    struct key_set catalogs; /* numbered as in `portions` */
    VEC(struct portion) portions;
    struct key_set agents; /* processes, numbered as in `last_totals` */
    VEC(struct last_totals) last_totals;

    bool counting, weighing; /* what the current walk is for: the selected reports, and those that stand */
    bool folded_stands;
    VEC(struct period) stands;
    double stood_ms;
    int64_t duration_ms; /* for which anything stands */
};

static void survey_deinit(struct survey *survey) {
    for (size_t i = 0; i < survey->portions.len; i++) {
        struct portion *portion = &survey->portions.at[i];
        for (enum term_kind kind = 0; kind < TERM_KINDS; kind++)
            vec_deinit(&portion->terms[kind]);
        vec_deinit(&portion->periods);
        vec_deinit(&portion->addends);
    }
    vec_deinit(&survey->portions);
    key_set_deinit(&survey->catalogs);
    key_set_deinit(&survey->processes);
    key_set_deinit(&survey->agents);
    vec_deinit(&survey->last_totals);
    vec_deinit(&survey->stands);
}

static bool cover_dumps(struct survey *survey, const struct bundle *bundle, const char *service, struct err *err) {
    struct coverage *coverage = &survey->coverage;
    uint32_t number;
    coverage->profiles += bundle->dumps;
    coverage->first_ms = time_sooner(coverage->first_ms, bundle->first_ms);
    coverage->last_ms = MAX(coverage->last_ms, bundle->last_ms);
    coverage->fields |= bundle->fields;
    coverage->sources |= SOURCE_BIT(bundle->source);
    if (!survey->weighing && bundle->fields & FIELDS_INUSE)
        coverage->moment_ms = MAX(coverage->moment_ms, bundle->last_ms);
    for (size_t i = 0; i < bundle->process_count; i++)
        if (!key_set_add(&survey->processes, (uint64_t)bundle->processes[i], &number, err))
            return false;
    return !survey->services || string_set_add(survey->services, service, strlen(service), &number, err);
}

static struct period span_of(struct period a, struct period b) {
    return (struct period){MIN(a.from_ms, b.from_ms), MAX(a.until_ms, b.until_ms)};
}

/* Only the union matters, and most stands touch the one before. */
static bool add_stand(struct survey *survey, struct period stand) {
    if (survey->stands.len) {
        struct period *last = &survey->stands.at[survey->stands.len - 1];
        if (stand.from_ms <= last->until_ms && last->from_ms <= stand.until_ms) {
            *last = span_of(*last, stand);
            return true;
        }
    }
    return vec_push(&survey->stands, stand);
}

static bool cover_stands(struct survey *survey, const struct bundle *bundle, struct err *err) {
    survey->coverage.fields |= bundle->fields & FIELDS_INUSE;
    survey->coverage.sources |= SOURCE_BIT(bundle->source);
    survey->stood_ms += (double)bundle->stood_ms;
    for (size_t i = 0; i < bundle->stand_count; i++)
        if (!add_stand(survey, (struct period){bundle->stands[i].from_ms, bundle->stands[i].end_ms}))
            return err_nomem(err);
    return true;
}

static bool visit_bundle(void *context, const struct bundle *bundle, const struct scan_origin *origin,
                         struct err *err) {
    struct survey *survey = context;
    return (!survey->counting || !bundle->dumps || cover_dumps(survey, bundle, origin->service, err)) &&
           (!survey->weighing || !bundle->stand_count || cover_stands(survey, bundle, err));
}

static bool find_portion(struct survey *survey, int64_t catalog, struct portion **out, struct err *err) {
    uint32_t number;
    if (!key_set_add(&survey->catalogs, (uint64_t)catalog, &number, err))
        return false;
    if (number == survey->portions.len && !vec_push(&survey->portions, (struct portion){0}))
        return err_nomem(err);
    *out = &survey->portions.at[number];
    return true;
}

static bool visit_addend(void *survey, int64_t catalog, const struct addend *addend, struct err *err) {
    struct portion *portion;
    return find_portion(survey, catalog, &portion, err) && (vec_push(&portion->addends, *addend) || err_nomem(err));
}

static bool note_time(struct portion *portion, const struct report *report, struct err *err) {
    struct period own = {report->time_ms, report->time_ms + 1};
    if (!portion->periods.len || portion->run_ms != report->run_ms) {
        portion->run_ms = report->run_ms;
        return vec_push(&portion->periods, own) || err_nomem(err);
    }
    struct period *last = &portion->periods.at[portion->periods.len - 1];
    *last = span_of(*last, own);
    return true;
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

static bool count_report(struct survey *survey, struct portion *portion, const struct report *report, struct err *err) {
    if (survey->mode == SELECT_FOR_COMPILER && report->traits & TRAIT_CUMULATIVE)
        return !report_is_dump(report) || report->traits & TRAIT_BLOCKLESS || offer_last_totals(survey, report, err);
    return report->detail == DETAIL_FOLDED ||
           vec_push(&portion->terms[TERM_COUNTED], (struct term){report->catalog, report->id, report->base}) ||
           err_nomem(err);
}

static bool visit_report(void *context, const struct report *report, struct err *err) {
    struct survey *survey = context;
    field_set fields = report->fields & survey->wanted;
    int64_t weight = survey->weighing ? (report->end_ms - report->from_ms) / (report_is_dump(report) ? 1 : HOUR_MS) : 0;
    bool counts = survey->counting && report->selected && fields & ~FIELDS_INUSE;
    bool weighs = weight > 0 && fields & FIELDS_INUSE && report->detail != DETAIL_FOLDED;
    struct portion *portion;
    survey->folded_stands |= weight > 0 && report->detail == DETAIL_FOLDED;
    if (!counts && !weighs)
        return true;
    return find_portion(survey, report->catalog, &portion, err) && note_time(portion, report, err) &&
           (!counts || count_report(survey, portion, report, err)) &&
           (!weighs || vec_push(&portion->terms[TERM_WEIGHTED], (struct term){report->catalog, report->id, weight}) ||
            err_nomem(err));
}

/* The compiler needs each agent's last report, which summaries do not know. */
static bool walk(struct survey *survey, struct db *db, const struct selection *selection, struct err *err) {
    bool singly = survey->mode == SELECT_FOR_COMPILER;
    struct scan_visitor visitor = {
        .context = survey,
        .depth = singly && survey->counting ? SCAN_WHOLE_ROWS : SCAN_INDEX_ONLY,
        .step_ms = singly ? 0 : SCAN_ANY_STEP,
        .bundle = visit_bundle,
        .report = visit_report,
        .addend = visit_addend,
        .fields = survey->wanted & ((survey->counting ? ~FIELDS_INUSE : 0) | (survey->weighing ? FIELDS_INUSE : 0)),
        .exact = !survey->counting,
    };
    return scan_selection(db, selection, &visitor, survey->counting ? &survey->coverage.coarse : NULL, err);
}

/* Digests know only hours, so where they hold part of the moment, its hour takes its place. */
static bool weigh_moment(struct survey *survey, struct db *db, struct selection selection, struct err *err) {
    survey->counting = false;
    survey->weighing = true;
    selection.since_ms = survey->coverage.moment_ms;
    selection.until_ms = selection.since_ms + 1;
    if (!walk(survey, db, &selection, err))
        return false;
    if (!survey->folded_stands)
        return true;
    survey->stands.len = 0;
    survey->stood_ms = 0;
    for (size_t i = 0; i < survey->portions.len; i++)
        survey->portions.at[i].terms[TERM_WEIGHTED].len = 0;
    selection.since_ms = time_floor(selection.since_ms, HOUR_MS);
    selection.until_ms = selection.since_ms + HOUR_MS;
    return walk(survey, db, &selection, err);
}

static int compare_starts(const void *left, const void *right) {
    return ORDER(((const struct period *)left)->from_ms, ((const struct period *)right)->from_ms);
}

static void measure_stands(struct survey *survey) {
    int64_t covered_until_ms = 0;
    sort_unless_sorted(survey->stands.at, survey->stands.len, sizeof *survey->stands.at, compare_starts);
    for (size_t i = 0; i < survey->stands.len; i++)
        survey->duration_ms +=
            time_cover(&covered_until_ms, survey->stands.at[i].from_ms, survey->stands.at[i].until_ms);
    survey->coverage.standing = survey->duration_ms ? survey->stood_ms / (double)survey->duration_ms : 0;
}

/* Without a range, the first walk finds the moment, and a second what stands then. */
static bool survey_selection(struct survey *survey, struct db *db, const struct selection *selection, struct err *err) {
    struct selection narrowed = *selection;
    survey->counting = true;
    survey->weighing = selection->since_ms != TIME_NONE || selection->until_ms != TIME_NONE;
    survey->coverage = (struct coverage){.first_ms = TIME_NONE, .last_ms = TIME_NONE, .moment_ms = TIME_NONE};
    if (survey->mode == SELECT_FOR_COMPILER &&
        !(narrowed.sources = SOURCES_COMPILER & (selection->sources ? selection->sources : ~0U)))
        return true;
    if (!walk(survey, db, &narrowed, err) ||
        (survey->coverage.moment_ms != TIME_NONE && !weigh_moment(survey, db, narrowed, err)))
        return false;
    survey->coverage.processes = survey->processes.keys.len;
    measure_stands(survey);
    for (size_t i = 0; i < survey->last_totals.len; i++) {
        struct term term = survey->last_totals.at[i].term;
        struct portion *portion;
        if (!find_portion(survey, term.catalog, &portion, err))
            return false;
        if (!vec_push(&portion->terms[TERM_COUNTED], term))
            return err_nomem(err);
    }
    return true;
}

bool store_cover(struct store_reader *reader, const struct selection *selection, struct coverage *out,
                 struct string_set *services, struct err *err) {
    SCOPED(survey_deinit) struct survey survey = {.services = services};
    if (!survey_selection(&survey, &reader->db, selection, err))
        return false;
    *out = survey.coverage;
    return true;
}

/* Turns the terms of one kind into addends. */
static bool plan_terms(struct portion *portion, struct db *db, int64_t catalog, enum term_kind kind, struct err *err) {
    const term_list *terms = &portion->terms[kind];
    SCOPED(vec_scoped) rollup_list rollups = {0};
    SCOPED(plan_deinit) struct plan plan = {0};
    terms_sort(terms->at, terms->len);
    return !terms->len || (rollups_find(db, catalog, kind, portion->periods.at, portion->periods.len, ROLLUP_LEVELS - 1,
                                        &rollups, err) &&
                           plan_init(&plan, db, kind, terms->at, terms->len, &rollups, err) &&
                           plan_list_addends(&plan, &portion->addends, err));
}

static void weighted_columns_deinit(struct weighted_columns *columns) {
    FOR_EACH_FIELD (field, FIELDS_INUSE)
        vec_deinit(&columns->of[field]);
}

static bool sum_portions(struct survey *survey, struct db *db, struct reservation *reservation, struct profile *out,
                         struct err *err) {
    SCOPED(weighted_columns_deinit) struct weighted_columns weighted = {0};
    for (size_t i = 0; i < survey->portions.len; i++) {
        struct portion *portion = &survey->portions.at[i];
        int64_t catalog = (int64_t)survey->catalogs.keys.at[i];
        SCOPED(sum_deinit) struct sum sum = {0};
        if (!plan_terms(portion, db, catalog, TERM_COUNTED, err) ||
            !plan_terms(portion, db, catalog, TERM_WEIGHTED, err))
            return false;
        if (portion->addends.len &&
            (!sum_init(&sum, db, catalog, err) || !addends_sum(&portion->addends, db, survey->wanted, &sum, err) ||
             !sum_emit(&sum, db, catalog, reservation, out, &weighted, err)))
            return false;
    }
    FOR_EACH_FIELD (field, out->fields & FIELDS_INUSE)
        for (size_t id = 0; id < weighted.of[field].len; id++)
            out->columns[field][id] = weighted_average(weighted.of[field].at[id], survey->duration_ms);
    return true;
}

bool store_select(struct store_reader *reader, const struct selection *selection, enum select_mode mode,
                  field_set fields, struct reservation *reservation, struct profile *out, struct coverage *coverage,
                  struct err *err) {
    SCOPED(survey_deinit) struct survey survey = {.mode = mode, .wanted = fields & FIELDS_STORED};
    if (!survey_selection(&survey, &reader->db, selection, err) ||
        !profile_extend(out, survey.wanted & survey.coverage.fields, err) ||
        !sum_portions(&survey, &reader->db, reservation, out, err))
        return false;
    if (coverage)
        *coverage = survey.coverage;
    return true;
}
