#include "lib/select/select.h"

#include "lib/select/elsewhere.h"
#include "lib/select/resolve.h"
#include "lib/store/aggregates/instant.h"
#include "lib/store/aggregates/plan.h"
#include "lib/store/db/entries.h"

bool store_cover(struct store_reader *reader, const struct selection *selection, struct coverage *out,
                 struct string_set *services, struct err *err) {
    if (is_elsewhere(reader, selection))
        return reader->elsewhere->cover(reader->fleet, selection, out, services, err);
    SCOPED(resolution_deinit) struct resolution resolution = {0};
    if (!resolve(reader, selection, &resolution, err))
        return false;
    for (size_t i = 0; services && i < resolution.services.len; i++) {
        const char *name = resolution.services.at[i]->service.name;
        if (resolution.services.at[i]->coverage.profiles && !string_set_keep(services, &name, err))
            return false;
    }
    *out = resolution.coverage;
    return true;
}

/* A process's last totals so far. */
struct last {
    struct term term;
    struct report_key key;
    uint64_t sequence;
    unsigned flags;
};

/* The sum of one service. */
struct service_sum {
    struct db *db;
    field_set fields;
    struct reservation *reservation;
    struct partial *out;
    term_list terms;
    struct key_set processes; /* numbered like their last totals */
    VEC(struct last) lasts;
    struct sum sum;
};

static void summing_deinit(struct service_sum *summing) {
    vec_deinit(&summing->terms);
    key_set_deinit(&summing->processes);
    vec_deinit(&summing->lasts);
    sum_deinit(&summing->sum);
}

static bool offer_last(struct service_sum *summing, const struct chunk *chunk, struct report *report, struct err *err) {
    uint32_t id;
    chunk_read_details(chunk, report);
    struct last offered = {{.group = term_group(SUM_FINAL, &chunk->kind, false), .id = report->id, .weight = 1},
                           report_key(report),
                           report->sequence,
                           report->flags};
    if (!(chunk->kind.flags & CHUNK_CUMULATIVE))
        return terms_add(&summing->terms, offered.term, err);
    if (!key_set_add(&summing->processes, (uint64_t)chunk->process, &id, err))
        return false;
    if (id == summing->lasts.len)
        return vec_push(&summing->lasts, offered) || err_nomem(err);
    struct last *held = &summing->lasts.at[id];
    if (held->flags & offered.flags & REPORT_BY_SEQUENCE ? offered.sequence > held->sequence
                                                         : report_key_compare(&offered.key, &held->key) > 0)
        *held = offered;
    return true;
}

static bool find_last(void *summing, struct scan *scan, struct chunk *chunk, struct err *err) {
    bool is_plain =
        !(chunk->summary.flags & (REPORT_BY_SEQUENCE | REPORT_BLOCKLESS)) && chunk->kind.flags & CHUNK_CUMULATIVE;
    struct report report;
    if (is_plain && period_has(scan->filter.range, chunk->summary.last_ms)) {
        chunk_read_report(chunk, chunk->summary.newest, &report);
        return offer_last(summing, chunk, &report, err);
    }
    if (!scan_open(scan, chunk, err))
        return false;
    FOR_EACH_REPORT (report, chunk, scan->filter.range)
        if (period_has(scan->filter.range, report.time_ms) && !(report.flags & REPORT_BLOCKLESS) &&
            !offer_last(summing, chunk, &report, err))
            return false;
    return true;
}

/* Those of processes that have ended can come from partials. */
static bool plan_last_totals(struct service_sum *summing, struct scan *scan, struct err *err) {
    summing->lasts.len = 0;
    key_set_deinit(&summing->processes);
    summing->processes = (struct key_set){0};
    if (!plan_selection(scan, SUM_FINAL, summing->fields, &summing->terms, err) ||
        !scan_chunks(scan, find_last, summing, err))
        return false;
    for (size_t i = 0; i < summing->lasts.len; i++)
        if (!(summing->lasts.at[i].flags & REPORT_FINAL) && !terms_add(&summing->terms, summing->lasts.at[i].term, err))
            return false;
    return true;
}

static bool plan_counters(struct service_sum *summing, const struct resolved *resolved, struct selection selection,
                          bool last_totals, struct err *err) {
    SCOPED(scan_deinit) struct scan scan = {0};
    if (!selection.sources || !(summing->fields & resolved->coverage.fields & ~FIELDS_GAUGE))
        return true;
    return scan_init(&scan, summing->db, resolved->service.id, &selection, err) &&
           (last_totals ? plan_last_totals(summing, &scan, err)
                        : plan_selection(&scan, SUM_COUNTED, summing->fields, &summing->terms, err));
}

static bool plan_gauges(struct service_sum *summing, const struct resolution *resolution,
                        const struct resolved *resolved, struct selection selection, struct err *err) {
    SCOPED(scan_deinit) struct scan scan = {0};
    struct period moment = resolution->moment;
    term_list *terms = &summing->terms;
    if (!(summing->fields & resolution->standing.fields & FIELDS_GAUGE))
        return true;
    selection.sources = resolution->standing.sources;
    if (!resolution->newest_suffice) {
        if (!(period_ms(moment) ? scan_init_moment(&scan, summing->db, resolved, &selection, moment, err)
                                : scan_init(&scan, summing->db, resolved->service.id, &selection, err)))
            return false;
        if (period_ms(moment) != 1)
            return plan_selection(&scan, SUM_WEIGHTED, summing->fields, terms, err);
        if (!plan_standing(&scan, terms, err))
            return false;
    }
    for (size_t i = 0; resolution->newest_suffice && i < resolved->newest.len; i++) {
        const struct newest *it = &resolved->newest.at[i];
        if (it->fields & FIELDS_GAUGE && periods_meet(it->stands, moment) &&
            !terms_add(terms, term_of_instant(it->catalog, it->id), err))
            return false;
    }
    return terms_simplify(terms, err) && plan_instant(summing->db, resolved->service.id, terms, err);
}

static bool emit(void *context, uint64_t group, const struct sum *sum, struct err *err) {
    const struct service_sum *summing = context;
    struct partial *out = summing->out;
    const uint32_t *stacks = sum->stacks.at;
    size_t count = sum->stacks.len;
    SCOPED(free_scoped) uint32_t *ids = calloc(count + 1, sizeof *ids);
    (void)group;
    if (!ids)
        return err_nomem(err);
    if (!reservation_grow(summing->reservation, (out->profile.rows + count) * QUERY_BYTES_PER_STACK, err) ||
        !entries_load(summing->db, sum->catalog, stacks, count, &out->profile.stacks, ids, err) ||
        !partial_extend(out, 0, err))
        return false;
    FOR_EACH_FIELD (field, sum->fields & ~FIELDS_GAUGE) {
        uint64_t *column = out->profile.columns[field];
        for (size_t i = 0; i < count; i++)
            column[ids[i]] = field_combine(field, column[ids[i]], sum_value(sum, field, stacks[i]));
    }
    FOR_EACH_FIELD (field, sum->fields & FIELDS_GAUGE)
        for (size_t i = 0; i < count; i++)
            out->weighted[field].at[ids[i]] += sum->totals[field][stacks[i]];
    return true;
}

static bool sum_service(struct service_sum *summing, const struct resolution *resolution,
                        const struct resolved *resolved, const struct selection *selection, enum select_mode mode,
                        struct err *err) {
    struct selection counted = *selection, last = *selection;
    last.sources = resolved->coverage.sources & (mode == SELECT_FOR_COMPILER ? SOURCES_LAST_TOTALS : 0);
    counted.sources = resolved->coverage.sources & ~last.sources;
    summing->terms.len = 0;
    return plan_gauges(summing, resolution, resolved, *selection, err) &&
           plan_counters(summing, resolved, counted, false, err) && plan_counters(summing, resolved, last, true, err) &&
           reservation_grow(summing->reservation, 3 * summing->terms.len * sizeof(struct term), err) &&
           terms_simplify(&summing->terms, err) &&
           terms_sum(&summing->terms, summing->db, summing->fields, false, &summing->sum, emit, summing, err);
}

bool store_sum(struct store_reader *reader, const struct selection *selection, enum select_mode mode, field_set fields,
               struct reservation *reservation, struct partial *out, struct err *err) {
    if (is_elsewhere(reader, selection))
        return reader->elsewhere->sum(reader->fleet, selection, mode, fields, out, err);
    SCOPED(resolution_deinit) struct resolution resolution = {0};
    SCOPED(summing_deinit) struct service_sum summing = {.db = &reader->db, .reservation = reservation, .out = out};
    struct selection narrowed = *selection;
    if (mode == SELECT_FOR_COMPILER &&
        !(narrowed.sources = SOURCES_COMPILER & (selection->sources ? selection->sources : ~0U)))
        narrowed.sources = SOURCE_BIT(SOURCE_COUNT);
    if (!resolve(reader, &narrowed, &resolution, err) ||
        !partial_extend(out, summing.fields = fields & resolution.coverage.fields & FIELDS_ALL, err))
        return false;
    for (size_t i = 0; i < resolution.services.len; i++)
        if (!sum_service(&summing, &resolution, resolution.services.at[i], &narrowed, mode, err))
            return false;
    out->coverage = resolution.coverage;
    out->stood_ms = resolution.standing.stood_ms;
    out->standing = resolution.standing.periods;
    resolution.standing.periods = (period_list){0};
    return true;
}

bool store_select(struct store_reader *reader, const struct selection *selection, enum select_mode mode,
                  field_set fields, struct reservation *reservation, struct profile *out, struct coverage *coverage,
                  struct err *err) {
    SCOPED(partial_deinit) struct partial partial = {0};
    if (!store_sum(reader, selection, mode, fields, reservation, &partial, err))
        return false;
    partial_finish(&partial, out);
    if (coverage)
        *coverage = partial.coverage;
    return true;
}
