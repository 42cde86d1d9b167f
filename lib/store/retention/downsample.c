#include "lib/store/retention/downsample.h"

#include "lib/store/aggregates/terms.h"
#include "lib/store/ingest/links.h"

enum {
    REPORTS_PER_STEP = 1024,
    ROWS_PER_STEP = 16 << 20,
    QUIET_MS = 3000, /* old dumps that are being sent, perhaps out of order, should all be in first */
};

struct member {
    int64_t process, hour_ms;
    struct chunk_kind kind;
    struct report report; /* without its details */
    bool summed;
};

/* What a report gives to the partial of a period. */
struct share {
    enum sum_kind kind;
    struct period period;
    struct term term;
};

struct downsampling {
    struct upkeep *upkeep;
    VEC(struct member) members;
    VEC(struct share) shares;
    struct sum sum;
    struct partial_batch batch;
    bool stale; /* a late report has come between; the next step starts again */
};

static void step_deinit(struct downsampling *step) {
    vec_deinit(&step->members);
    vec_deinit(&step->shares);
    sum_deinit(&step->sum);
    partial_batch_deinit(&step->batch);
}

/* Takes the first hour of each chunk that is due. Those of one series come together. */
static bool find_members(struct downsampling *step, int64_t before_ms, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(&step->upkeep->reader->db, err,
                CHUNK_COLUMNS ", data FROM chunk WHERE detail_ms <= ? ORDER BY detail_ms, series", DB_INT(before_ms));
    for (uint64_t stacks = 0; step->members.len < REPORTS_PER_STEP && stacks < ROWS_PER_STEP && rows_next(&rows);) {
        struct chunk chunk;
        if (!chunk_read(&rows, &chunk, err) || !chunk_attach(&chunk, rows_blob(&rows, 4), err))
            return false;
        struct period hour = period_of_hours(period_at(chunk.summary.first_ms));
        struct member member = {.process = chunk.process, .hour_ms = hour.from_ms, .kind = chunk.kind};
        for (size_t offset = 0; chunk_next(&chunk, hour, &offset, &member.report);) {
            chunk_read_details(&chunk, &member.report);
            stacks += member.report.stacks;
            if (!vec_push(&step->members, member))
                return err_nomem(err);
        }
    }
    return rows_ok(&rows) && (step->members.len || err_damaged(err, "a chunk and its index disagree"));
}

static bool add_shares(struct downsampling *step, const struct member *member, struct err *err) {
    const struct report *report = &member->report;
    bool short_lived = report->flags & REPORT_SHORT_LIVED;
    SCOPED(vec_scoped) term_list growth = {0};
    struct share share = {.kind = SUM_COUNTED, .period = {member->hour_ms, member->hour_ms + HOUR_MS}};
    if (member->kind.fields & sum_fields(SUM_COUNTED) &&
        !terms_add_growth(&growth, &member->kind, report, FIELDS_ALL, 1, err))
        return false;
    for (size_t i = 0; i < growth.len; i++) {
        share.term = growth.at[i];
        if (!vec_push(&step->shares, share))
            return err_nomem(err);
    }
    share.kind = SUM_WEIGHTED;
    share.term = (struct term){.group = term_group(SUM_WEIGHTED, &member->kind, short_lived), .id = report->id};
    for (struct period left = report->stands; member->kind.fields & FIELDS_GAUGE && period_ms(left);
         left.from_ms = share.period.until_ms) {
        share.period = period_of_hours((struct period){left.from_ms, left.from_ms + 1});
        share.term.weight = period_ms(period_overlap(left, share.period));
        if (share.term.weight == HOUR_MS)
            share.period.until_ms = time_floor(left.until_ms, HOUR_MS);
        if (!vec_push(&step->shares, share))
            return err_nomem(err);
    }
    return true;
}

static int compare_numbers(const int64_t *left, const int64_t *right, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (left[i] != right[i])
            return ORDER(left[i], right[i]);
    return 0;
}

static int compare_shares(const void *left, const void *right) {
    const struct share *a = left, *b = right;
    return compare_numbers((int64_t[]){a->kind, a->period.from_ms, a->period.until_ms},
                           (int64_t[]){b->kind, b->period.from_ms, b->period.until_ms}, 3);
}

static int compare_groups(const void *left, const void *right) {
    const struct member *a = left, *b = right;
    return compare_numbers((int64_t[]){a->kind.series, a->hour_ms, a->kind.catalog, a->kind.flags},
                           (int64_t[]){b->kind.series, b->hour_ms, b->kind.catalog, b->kind.flags}, 4);
}

static int compare_processes(const void *left, const void *right) {
    const struct member *a = left, *b = right;
    return compare_numbers((int64_t[]){a->process, a->report.id}, (int64_t[]){b->process, b->report.id}, 2);
}

static bool ends_partial(const struct downsampling *step, size_t share) {
    return share + 1 == step->shares.len || compare_shares(&step->shares.at[share], &step->shares.at[share + 1]) != 0;
}

/* Makes no partials unless they would be fewer than the reports. A peak's block just goes. */
static bool sum_group(struct downsampling *step, struct member *members, size_t count, struct err *err) {
    SCOPED(vec_scoped) term_list terms = {0};
    struct partial_scope scope;
    size_t partials = 0;
    step->shares.len = 0;
    for (size_t i = 0; i < count && !(members->kind.flags & CHUNK_PEAK); i++)
        if (!add_shares(step, &members[i], err))
            return false;
    sort_unless_sorted(step->shares.at, step->shares.len, sizeof *step->shares.at, compare_shares);
    for (size_t i = 0; i < step->shares.len; i++)
        partials += ends_partial(step, i);
    for (size_t i = 0; i < count; i++)
        members[i].summed = partials < count;
    scope_of_series(&scope, members->kind.series, 0);
    for (size_t i = 0; members->summed && i < step->shares.len; i++) {
        const struct share *share = &step->shares.at[i];
        struct partial_row row = {.scope = scope.s, .period = share->period, .hour_ms = members->hour_ms};
        if (!terms_add(&terms, share->term, err))
            return false;
        if (!ends_partial(step, i))
            continue;
        if (!terms_simplify(&terms, err) ||
            !partial_batch_sum(&step->batch, &row, &terms, &step->upkeep->reader->db, &step->sum, &(bool){0}, err))
            return false;
        terms.len = 0;
    }
    return true;
}

static bool is_unchanged(const struct history_entry *entry, const struct member *member) {
    const struct report *a = &entry->report, *b = &member->report;
    return a->base == b->base && a->stands.from_ms == b->stands.from_ms && a->stands.until_ms == b->stands.until_ms;
}

static int compare_with_id(const void *id, const void *member) {
    return ORDER(*(const int64_t *)id, ((const struct member *)member)->report.id);
}

static bool write_process(struct downsampling *step, const struct member *members, size_t count, struct err *err) {
    const struct upkeep *upkeep = step->upkeep;
    struct db *db = &upkeep->store->writer;
    struct service service;
    SCOPED(process_history_deinit) struct process_history history = {
        .store = upkeep->store, .service = &service, .now_ms = upkeep->now_ms};
    struct period times = {0};
    int64_t id;
    for (size_t i = 0; i < count; i++)
        times = period_hull(times, (struct period){members[i].report.time_ms, members[i].report.time_ms + 1});
    if (!db_int(db, &id, err, "SELECT service FROM process WHERE id = ?", DB_INT(members->process)) ||
        !service_read(db, id, &service, err) || !process_history_open(&history, members->process, false, err) ||
        !links_load(&history, times, err))
        return false;
    for (size_t i = 0; i < history.entries.len; i++) {
        struct history_entry *entry = history.entries.at[i];
        const struct member *member = bsearch(&entry->report.id, members, count, sizeof *members, compare_with_id);
        if (!member)
            continue;
        if ((step->stale = !is_unchanged(entry, member)))
            return err_set(err, ERR_UNAVAILABLE, "a report has changed");
        struct chunk_kind kind = entry->kind;
        kind.flags |= CHUNK_COARSE | (member->summed ? CHUNK_DOWNSAMPLED : 0);
        process_history_move(&history, entry, kind);
        service.coarse_until_ms = MAX(service.coarse_until_ms, period_of_hours(report_extent(&entry->report)).until_ms);
    }
    history.process.drop_ms = upkeep->trusted_ms + BASELINE_WAITS_MS;
    service_revise(upkeep->store, &service);
    return links_prune(&history, times.until_ms, err) && process_history_write(&history, err) &&
           service_write(db, &service, err);
}

static bool write_step(struct db *db, void *context, struct err *err) {
    struct downsampling *step = context;
    const struct member *members = step->members.at;
    for (size_t i = 0; i < step->batch.rows.len; i++)
        if (!partial_insert(db, &step->batch.rows.at[i], err))
            return false;
    for (size_t at = 0, end = 0; at < step->members.len; at = end) {
        while (end < step->members.len && members[end].process == members[at].process)
            end++;
        if (!write_process(step, members + at, end - at, err))
            return false;
    }
    return store_note_time(step->upkeep->store, step->upkeep->trusted_ms, err);
}

static bool downsample(struct upkeep *upkeep, int64_t before_ms, struct err *err) {
    SCOPED(step_deinit) struct downsampling step = {.upkeep = upkeep};
    if (!find_members(&step, before_ms, err))
        return false;
    struct member *members = step.members.at;
    sort_unless_sorted(members, step.members.len, sizeof *members, compare_groups);
    for (size_t at = 0, end = 0; at < step.members.len; at = end) {
        while (end < step.members.len && compare_groups(&members[at], &members[end]) == 0)
            end++;
        if (!sum_group(&step, members + at, end - at, err))
            return false;
    }
    sort_unless_sorted(members, step.members.len, sizeof *members, compare_processes);
    upkeep->store->shrinking = true;
    return upkeep_write(upkeep, 0, write_step, &step, err) || step.stale;
}

/* A tombstone's range depends on how far the detail is gone, so that must stay as it is until the purge. */
bool upkeep_downsample(struct upkeep *upkeep, struct err *err) {
    int64_t keep_ms = upkeep->limits.keep_detail_ms, quiet_ms = upkeep->store->backfilled_ms + QUIET_MS, first_ms;
    if (!keep_ms || upkeep->purging)
        return true;
    if (!db_int(&upkeep->reader->db, &first_ms, err, "SELECT min(detail_ms) FROM chunk WHERE detail_ms IS NOT NULL"))
        return false;
    if (first_ms == DB_NONE)
        return true;
    if (first_ms > upkeep->trusted_ms - keep_ms)
        upkeep_wake_at(upkeep, MIN(first_ms, TIME_MAX_MS) + keep_ms);
    else if (upkeep->now_ms < quiet_ms && upkeep->now_ms + QUIET_MS >= quiet_ms)
        upkeep->next_ms = time_sooner(upkeep->next_ms, quiet_ms);
    else
        return downsample(upkeep, upkeep->trusted_ms - keep_ms, err);
    return true;
}
