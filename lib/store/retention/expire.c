#include "lib/store/retention/expire.h"

#include "lib/store/ingest/links.h"
#include "lib/store/retention/sweep.h"
#include "lib/store/retention/tombstones.h"

/* Expiring in bursts, of this share of the time or the profiles, spares the chunks a change for every report. */
enum { BURST_SHARE = 100, LOG_BYTES_PER_BASELINE = 64 << 10 };

static struct rows services_by_age(struct upkeep *upkeep, struct err *err) {
    return db_rows(&upkeep->reader->db, err,
                   "SELECT id, revision, coarse_until_ms, (SELECT min(first_ms) FROM chunk WHERE service = service.id"
                   " AND series != 0) AS oldest FROM service WHERE oldest IS NOT NULL");
}

static bool add_expiry(tombstone_list *list, int64_t service, int64_t through, int64_t before_ms, struct err *err) {
    struct new_tombstone tombstone = {.service = service, .through = through, .selection = SELECTION_INIT};
    tombstone.selection.until_ms = before_ms;
    return vec_push(list, tombstone) || err_nomem(err);
}

static bool expire(struct upkeep *upkeep, const tombstone_list *list, struct err *err) {
    if (!list->len)
        return true;
    upkeep->worked = true;
    store_reader_pause(upkeep->reader);
    return tombstones_write(upkeep->store, list, true, err);
}

/* An hour that is past keep-detail goes whole. */
bool upkeep_retention(struct upkeep *upkeep, struct err *err) {
    int64_t retention_ms = upkeep->limits.retention_ms, slack_ms = MIN(retention_ms / BURST_SHARE, HOUR_MS);
    SCOPED(vec_scoped) tombstone_list list = {0};
    if (!retention_ms || upkeep->purging)
        return true;
    SCOPED(rows_end) struct rows rows = services_by_age(upkeep, err);
    while (rows_next(&rows)) {
        int64_t coarse_until_ms = rows_int(&rows, 2), past_ms = MIN(rows_int(&rows, 3), TIME_MAX_MS) + slack_ms + 1;
        int64_t before_ms = MAX(upkeep->trusted_ms - retention_ms, 0);
        if (before_ms < coarse_until_ms)
            before_ms = time_floor(before_ms, HOUR_MS);
        if (past_ms > before_ms)
            upkeep_wake_at(upkeep, (past_ms < coarse_until_ms ? time_ceil(past_ms, HOUR_MS) : past_ms) + retention_ms);
        else if (!add_expiry(&list, rows_int(&rows, 0), rows_int(&rows, 1), before_ms, err))
            return false;
    }
    rows_end(&rows);
    return rows_ok(&rows) && expire(upkeep, &list, err);
}

struct dropping {
    struct upkeep *upkeep;
    int64_t until_ms;
};

static bool drop_baseline(const struct upkeep *upkeep, int64_t process, struct err *err) {
    struct db *db = &upkeep->store->writer;
    struct service service;
    SCOPED(process_history_deinit) struct process_history history = {
        .store = upkeep->store, .service = &service, .now_ms = upkeep->now_ms};
    int64_t id;
    if (!db_int(db, &id, err, "SELECT service FROM process WHERE id = ?", DB_INT(process)) ||
        !service_read(db, id, &service, err) || !process_history_open(&history, process, false, err) ||
        !links_load(&history, (struct period){INT64_MAX, INT64_MAX}, err))
        return false;
    history.process.drop_ms = TIME_NONE;
    return links_prune(&history, INT64_MAX, err) && process_history_write(&history, err) &&
           service_write(db, &service, err) && service_remove_unused(upkeep->store, id, err);
}

static bool write_drops(struct db *db, void *context, struct err *err) {
    const struct dropping *dropping = context;
    int64_t process = 0;
    for (size_t left = store_step_size(dropping->upkeep->store, LOG_BYTES_PER_BASELINE); left && process != DB_NONE;
         left--)
        if (!db_int(db, &process, err, "SELECT id FROM process WHERE drop_ms <= ? ORDER BY drop_ms LIMIT 1",
                    DB_INT(dropping->until_ms)) ||
            (process != DB_NONE && !drop_baseline(dropping->upkeep, process, err)))
            return false;
    return true;
}

/* Drops baselines whose wait ends by that time. */
static bool drop_baselines(struct upkeep *upkeep, int64_t until_ms, struct err *err) {
    int64_t first_ms;
    if (!db_int(&upkeep->reader->db, &first_ms, err, "SELECT min(drop_ms) FROM process WHERE drop_ms IS NOT NULL"))
        return false;
    if (first_ms != DB_NONE && first_ms <= until_ms)
        return upkeep_write(upkeep, WRITE_REMOVES, write_drops, &(struct dropping){upkeep, until_ms}, err);
    if (first_ms != DB_NONE)
        upkeep_wake_at(upkeep, time_ceil(MIN(first_ms, TIME_MAX_MS), HOUR_MS));
    return true;
}

bool upkeep_baselines(struct upkeep *upkeep, struct err *err) {
    return drop_baselines(upkeep, upkeep->trusted_ms, err);
}

/* The oldest chunks, whose reports are taken to be spread evenly over their times. */
struct old_chunk {
    struct period times;
    uint64_t reports;
    int64_t last_id;
};

typedef VEC(struct old_chunk) old_chunks;

static double reports_before(const struct old_chunk *chunk, int64_t time_ms) {
    int64_t before_ms = period_ms(period_overlap(chunk->times, (struct period){0, time_ms}));
    return before_ms ? 1 + ((double)(chunk->reports - 1) * (double)before_ms / (double)period_ms(chunk->times)) : 0;
}

/* Lists a service's chunks by age, until the later ones cannot hold any of the `count` oldest reports. */
static bool list_oldest(struct db *db, int64_t service, double count, old_chunks *out, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(
        db, err, CHUNK_COLUMNS " FROM chunk WHERE service = ? AND series != 0 ORDER BY first_ms", DB_INT(service));
    for (int64_t until_ms = 0; rows_next(&rows);) {
        struct chunk chunk;
        if (!chunk_read(&rows, &chunk, err))
            return false;
        const struct chunk_summary *summary = &chunk.summary;
        if (count <= 0 && summary->first_ms >= until_ms - 1)
            break;
        until_ms = count > 0 ? MAX(until_ms, summary->last_ms + 1) : until_ms;
        count -= (double)summary->reports;
        if (!vec_push(
                out, (struct old_chunk){{summary->first_ms, summary->last_ms + 1}, summary->reports, summary->last_id}))
            return err_nomem(err);
    }
    return rows_ok(&rows);
}

static int compare_ids(const void *left, const void *right) {
    return ORDER(((const struct old_chunk *)left)->last_id, ((const struct old_chunk *)right)->last_id);
}

/* Finds the time before which there are about `count` reports. Of many with one time, *through takes the first. */
static int64_t find_cut(old_chunks *chunks, double count, int64_t *through) {
    int64_t low_ms = 0, cut_ms = TIME_MAX_MS + 1;
    while (low_ms < cut_ms) {
        int64_t middle_ms = low_ms + ((cut_ms - low_ms) / 2);
        double reports = 0;
        for (size_t i = 0; i < chunks->len; i++)
            reports += reports_before(&chunks->at[i], middle_ms);
        if (reports < count)
            low_ms = middle_ms + 1;
        else
            cut_ms = middle_ms;
    }
    sort_unless_sorted(chunks->at, chunks->len, sizeof *chunks->at, compare_ids);
    for (size_t i = 0; i < chunks->len && count > 0; i++) {
        count -= reports_before(&chunks->at[i], cut_ms);
        *through = chunks->at[i].last_id;
    }
    return cut_ms;
}

static bool expire_oldest(struct upkeep *upkeep, double count, struct err *err) {
    SCOPED(vec_scoped) old_chunks chunks = {0};
    SCOPED(vec_scoped) tombstone_list list = {0};
    SCOPED(rows_end) struct rows rows = services_by_age(upkeep, err);
    int64_t through = 0;
    while (rows_next(&rows))
        if (!list_oldest(&upkeep->reader->db, rows_int(&rows, 0), count, &chunks, err))
            return false;
    rows_end(&rows);
    if (!rows_ok(&rows))
        return false;
    int64_t cut_ms = find_cut(&chunks, count, &through);
    for (rows = services_by_age(upkeep, err); rows_next(&rows);) {
        int64_t revision = rows_int(&rows, 1), oldest_ms = rows_int(&rows, 3);
        bool is_coarse = oldest_ms < rows_int(&rows, 2);
        if (oldest_ms < cut_ms &&
            !add_expiry(&list, rows_int(&rows, 0), is_coarse ? revision : MIN(through, revision), cut_ms, err))
            return false;
    }
    rows_end(&rows);
    return rows_ok(&rows) && expire(upkeep, &list, err);
}

/* It waits for the purge and the sweep, so that it takes no profile for the sake of what is about to go anyway. */
bool upkeep_size(struct upkeep *upkeep, struct err *err) {
    struct db *db = &upkeep->reader->db;
    int64_t used, profiles, waiting;
    bool sweeping;
    if (!upkeep->limits.max_bytes || upkeep->purging)
        return true;
    if (!db_int(db, &used, err,
                "SELECT (page_count - freelist_count) * page_size"
                " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"))
        return false;
    if ((uint64_t)used <= upkeep->limits.max_bytes)
        return true;
    if (!sweep_is_worth_waiting_for(upkeep, &sweeping, err) ||
        !db_int(db, &profiles, err, "SELECT ifnull(sum(profiles), 0) FROM service") ||
        !db_int(db, &waiting, err, "SELECT count(*) FROM process WHERE drop_ms IS NOT NULL"))
        return false;
    if (sweeping)
        return true;
    /* A baseline is worth more than an old profile, but not the last ones that can still be asked about. */
    if (waiting > profiles)
        return drop_baselines(upkeep, INT64_MAX, err);
    /* Half of the excess at a time, by the average size, so that little more goes than must. */
    double share = (1 - ((double)upkeep->limits.max_bytes / (double)used)) / 2;
    return expire_oldest(upkeep, MAX(MAX(share, 1.0 / BURST_SHARE) * (double)profiles, 1), err);
}
