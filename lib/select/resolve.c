#include "lib/select/resolve.h"

#include "lib/profile/arithmetic.h"

#define COVERAGE_INIT {.first_ms = TIME_NONE, .last_ms = TIME_NONE, .moment_ms = TIME_NONE}

/* So that the steps of an answer share one walk. */
struct resolutions {
    struct string_set keys; /* a service's id and a selection, numbered like the results */
    VEC(struct resolved *) results;
};

static void resolved_destroy(struct resolved **resolved) {
    if (!*resolved)
        return;
    vec_deinit(&(*resolved)->standing.periods);
    vec_deinit(&(*resolved)->newest);
    free(*resolved);
}

static void forget(struct resolutions *resolutions) {
    for (size_t i = 0; i < resolutions->results.len; i++)
        resolved_destroy(&resolutions->results.at[i]);
    vec_deinit(&resolutions->results);
    string_set_deinit(&resolutions->keys);
    free(resolutions);
}

void resolution_deinit(struct resolution *resolution) {
    vec_deinit(&resolution->services);
    vec_deinit(&resolution->standing.periods);
}

static int64_t now_of(const struct selection *selection) {
    return selection->now_ms ? selection->now_ms : INT64_MAX;
}

static bool add_standing(struct stood *standing, const struct chunk_kind *kind, struct period period, struct err *err) {
    if (!period_ms(period))
        return true;
    standing->stood_ms += (double)period_ms(period);
    standing->fields |= kind->fields & TOTALS_GAUGE;
    standing->sources |= SOURCE_BIT(kind->source);
    standing->downsampled |= (kind->flags & CHUNK_DOWNSAMPLED) != 0;
    return periods_add(&standing->periods, period, err);
}

static bool note_standing(void *standing, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct period stands = chunk->summary.stands, range = scan->filter.range;
    struct report report;
    if (chunk->summary.stood_ms == period_ms(stands))
        return add_standing(standing, &chunk->kind, period_overlap(stands, range), err);
    if (!scan_open(scan, chunk, err))
        return false;
    FOR_EACH_REPORT (report, chunk, range)
        if (!add_standing(standing, &chunk->kind, period_overlap(report.stands, range), err))
            return false;
    return true;
}

/* Drops those that cannot stand at the moment any more, unless it is in the future and may yet move back. */
static void drop_ceased(struct resolved *resolved, int64_t now_ms) {
    size_t kept = 0;
    for (size_t i = 0; i < resolved->newest.len; i++)
        if (resolved->coverage.moment_ms > now_ms ||
            resolved->newest.at[i].stands.until_ms > resolved->coverage.moment_ms)
            resolved->newest.at[kept++] = resolved->newest.at[i];
    resolved->newest.len = kept;
}

static bool note_moment(struct resolved *resolved, struct scan *scan, struct chunk *chunk, struct err *err) {
    int64_t now_ms = now_of(scan->filter.selection), *moment_ms = &resolved->coverage.moment_ms;
    struct report report;
    chunk_read_report(chunk, chunk->summary.newest, &report);
    *moment_ms = moment_choose(*moment_ms, report_moment_ms(&report), now_ms);
    resolved->earlier_until_ms =
        MAX(resolved->earlier_until_ms,
            chunk->kind.flags & CHUNK_DOWNSAMPLED ? chunk->extent.until_ms : chunk->earlier_until_ms);
    if (resolved->newest.len == resolved->newest.cap && !scan->filter.selection->moment_ms) {
        drop_ceased(resolved, now_ms);
        if (!vec_reserve(&resolved->newest, resolved->newest.len))
            return err_nomem(err);
    }
    chunk_read_details(chunk, &report);
    if (!vec_push(&resolved->newest, (struct newest){report.id, chunk->kind.catalog, report.stands, chunk->kind.source,
                                                     chunk->kind.fields, report.totals[FIELD_INUSE_BYTES]}))
        return err_nomem(err);
    bool hides_end = chunk->summary.flags & ~report.flags & REPORT_ENDED_LATER;
    if (report_moment_ms(&report) <= now_ms && !hides_end)
        return true;
    if (!scan_open(scan, chunk, err))
        return false;
    FOR_EACH_REPORT (report, chunk, scan->filter.range)
        *moment_ms =
            moment_choose(moment_choose(*moment_ms, report.time_ms, now_ms), report_moment_ms(&report), now_ms);
    return true;
}

struct resolving {
    struct resolved *resolved;
    struct key_set processes;
};

static void walk_deinit(struct resolving *walk) {
    resolved_destroy(&walk->resolved);
    key_set_deinit(&walk->processes);
}

static bool note_chunk(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct resolving *walk = context;
    struct coverage *coverage = &walk->resolved->coverage;
    struct chunk_summary summary;
    if (!scan_summarize(scan, chunk, &summary, err))
        return false;
    if (summary.reports) {
        coverage->profiles += summary.reports;
        coverage->first_ms = time_sooner(coverage->first_ms, summary.first_ms);
        coverage->last_ms = MAX(coverage->last_ms, summary.last_ms);
        coverage->fields |= chunk->kind.fields;
        coverage->sources |= SOURCE_BIT(chunk->kind.source);
        if (!(chunk->kind.flags & CHUNK_COARSE) &&
            !key_set_add(&walk->processes, (uint64_t)chunk->process, &(uint32_t){0}, err))
            return false;
    }
    if (!(chunk->kind.fields & TOTALS_GAUGE))
        return true;
    return selection_has_range(scan->filter.selection) ? note_standing(&walk->resolved->standing, scan, chunk, err)
                                                       : note_moment(walk->resolved, scan, chunk, err);
}

static void write_key(int64_t service, struct selection selection, struct buf *key) {
    selection.service = NULL;
    key->len = 0;
    buf_varint(key, (uint64_t)service);
    buf_varint(key, (uint64_t)selection.now_ms);
    buf_u8(key, selection.moment_ms != 0);
    selection_encode(&selection, key);
}

/* NULL if there is none. One for all sources serves if it met no others. */
static const struct resolved *find_resolved(const struct resolutions *known, int64_t service,
                                            const struct selection *selection, struct buf *key) {
    struct selection all_sources = *selection;
    all_sources.sources = 0;
    write_key(service, all_sources, key);
    uint32_t id = key->failed ? ID_NONE : string_set_find(&known->keys, key->data, key->len);
    const struct resolved *wider = id == ID_NONE ? NULL : known->results.at[id];
    if (!selection->sources || (wider && !((wider->coverage.sources | wider->standing.sources) & ~selection->sources)))
        return wider;
    write_key(service, *selection, key);
    id = key->failed ? ID_NONE : string_set_find(&known->keys, key->data, key->len);
    return id == ID_NONE ? NULL : known->results.at[id];
}

static bool resolve_service(struct store_reader *reader, int64_t service, const struct selection *selection,
                            const struct resolved **out, struct err *err) {
    SCOPED(buf_deinit) struct buf key = {0};
    SCOPED(scan_deinit) struct scan scan = {0};
    SCOPED(walk_deinit) struct resolving walk = {0};
    if (!reader->resolutions && !(reader->resolutions = calloc(1, sizeof *reader->resolutions)))
        return err_nomem(err);
    struct resolutions *known = reader->resolutions;
    reader->forget = forget;
    if ((*out = find_resolved(known, service, selection, &key)))
        return true;
    if (key.failed || !vec_reserve(&known->results, 1) || !(walk.resolved = calloc(1, sizeof *walk.resolved)))
        return err_nomem(err);
    walk.resolved->coverage = (struct coverage)COVERAGE_INIT;
    if (!scan_init(&scan, &reader->db, service, selection, err) || !scan_chunks(&scan, note_chunk, &walk, err) ||
        !string_set_add(&known->keys, key.data, key.len, &(uint32_t){0}, err))
        return false;
    walk.resolved->service = scan.service;
    walk.resolved->coverage.processes = walk.processes.keys.len;
    walk.resolved->coverage.coarse = scan.coarse;
    *out = known->results.at[known->results.len++] = walk.resolved;
    walk.resolved = NULL;
    return true;
}

static bool add_service(struct resolution *all, const struct resolved *one, int64_t now_ms, struct err *err) {
    coverage_add(&all->coverage, &one->coverage);
    if (one->coverage.moment_ms != TIME_NONE)
        all->coverage.moment_ms = moment_choose(all->coverage.moment_ms, one->coverage.moment_ms, now_ms);
    all->standing.stood_ms += one->standing.stood_ms;
    all->standing.fields |= one->standing.fields;
    all->standing.sources |= one->standing.sources;
    for (size_t i = 0; i < one->standing.periods.len; i++)
        if (!periods_add(&all->standing.periods, one->standing.periods.at[i], err))
            return false;
    return vec_push(&all->services, one) || err_nomem(err);
}

bool scan_init_moment(struct scan *scan, struct db *db, const struct resolved *resolved,
                      const struct selection *selection, struct period moment, struct err *err) {
    if (!scan_init(scan, db, resolved->service.id, selection, err))
        return false;
    scan->filter.range = moment;
    return true;
}

static bool find_standing(struct db *db, const struct selection *selection, struct resolution *all, struct err *err) {
    all->standing.periods.len = 0;
    all->standing = (struct stood){.periods = all->standing.periods};
    all->newest_suffice = true;
    for (size_t i = 0; i < all->services.len; i++)
        all->newest_suffice &=
            period_ms(all->moment) == 1 && all->services.at[i]->earlier_until_ms <= all->moment.from_ms;
    for (size_t i = 0; i < all->services.len; i++) {
        const struct resolved *one = all->services.at[i];
        SCOPED(scan_deinit) struct scan scan = {0};
        if (!all->newest_suffice && (!scan_init_moment(&scan, db, one, selection, all->moment, err) ||
                                     !scan_chunks(&scan, note_standing, &all->standing, err)))
            return false;
        for (const struct newest *it = one->newest.at; all->newest_suffice && it < vec_end(&one->newest); it++)
            if (!add_standing(&all->standing, &(struct chunk_kind){.source = it->source, .fields = it->fields},
                              period_overlap(it->stands, all->moment), err))
                return false;
    }
    return true;
}

/* Partials of downsampled reports know only hours, so where one of those stands, the moment's hour takes its place. */
static bool resolve_moment(struct db *db, const struct selection *selection, struct resolution *all, struct err *err) {
    if (selection->moment_ms && !selection->profile_id && !selection_has_range(selection))
        all->coverage.moment_ms = selection->moment_ms;
    if (all->coverage.moment_ms == TIME_NONE)
        return true;
    all->moment = period_at(all->coverage.moment_ms);
    if (!find_standing(db, selection, all, err))
        return false;
    if (!all->standing.downsampled)
        return true;
    all->moment = period_of_hours(all->moment);
    return find_standing(db, selection, all, err);
}

bool resolve(struct store_reader *reader, const struct selection *selection, struct resolution *out, struct err *err) {
    SCOPED(vec_scoped) service_ids ids = {0};
    out->coverage = (struct coverage)COVERAGE_INIT;
    if (!services_find(&reader->db, selection, &ids, err))
        return false;
    for (size_t i = 0; i < ids.len; i++) {
        const struct resolved *one;
        if (!resolve_service(reader, ids.at[i], selection, &one, err) || !add_service(out, one, now_of(selection), err))
            return false;
    }
    if (!resolve_moment(&reader->db, selection, out, err))
        return false;
    int64_t duration_ms = periods_join(&out->standing.periods);
    out->coverage.fields |= out->standing.fields;
    out->coverage.sources |= out->standing.sources;
    out->coverage.standing = duration_ms ? out->standing.stood_ms / (double)duration_ms : 0;
    return true;
}
