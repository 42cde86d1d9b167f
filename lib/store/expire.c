/* Everything that removes profiles: the retention, the size cap, and deleting by hand. */
#include "lib/store/chain.h"
#include "lib/store/rollup.h"
#include "lib/store/scan.h"

enum { PROFILES_PER_STEP = 256 };

/* Expiring in bursts spares the disk, and the roll-ups at the old end, a change for every profile. */
static int64_t retention_slack_ms(int64_t retention_ms) {
    enum { SHARE = 100 };
    return MIN(retention_ms / SHARE, HOUR_MS);
}

struct doomed {
    int64_t id, service, catalog, process, time_ms;
    enum detail detail;
};

struct removal {
    struct upkeep *upkeep;
    VEC(struct doomed) rows;
    uint64_t dumps;
};

static void removal_deinit(struct removal *removal) {
    vec_deinit(&removal->rows);
}

static bool note_removed(struct db *db, const struct doomed *row, int64_t now_ms, struct err *err) {
    return rollup_drop(db, row->service, row->catalog, row->time_ms, now_ms, err) &&
           service_touch(db, row->service, err);
}

static bool delete_row(struct db *db, const struct doomed *row, struct err *err) {
    return db_run(db, err, "DELETE FROM profile WHERE id = ?", DB_INT(row->id));
}

static bool expire_rows(struct db *db, void *context, struct err *err) {
    const struct removal *removal = context;
    const struct upkeep *upkeep = removal->upkeep;
    for (size_t i = 0; i < removal->rows.len; i++) {
        const struct doomed *row = &removal->rows.at[i];
        if (!(row->detail == DETAIL_DIGEST ? delete_row(db, row, err)
                                           : chain_retire(db, row->id, DETAIL_EXPIRED, upkeep->trusted_ms, err)) ||
            !note_removed(db, row, upkeep->now_ms, err))
            return false;
    }
    return store_note_time(db, upkeep->trusted_ms, err);
}

/* Expires about `count` of the service's oldest profiles from before that time. An hour with digests goes whole. */
static bool expire(struct upkeep *upkeep, int64_t service, int64_t coarse_until_ms, int64_t before_ms, size_t count,
                   struct err *err) {
    SCOPED(removal_deinit) struct removal removal = {.upkeep = upkeep};
    SCOPED(rows_end) struct rows rows = db_rows(&upkeep->reader->db, err,
                                                "SELECT id, catalog, time_ms, detail FROM profile"
                                                " WHERE service = ? AND time_ms < ? AND detail != 4 ORDER BY time_ms",
                                                DB_INT(service), DB_INT(before_ms));
    for (int64_t whole_until_ms = 0; rows_next(&rows);) {
        struct doomed row = {.id = rows_int(&rows, 0),
                             .service = service,
                             .catalog = rows_int(&rows, 1),
                             .time_ms = rows_int(&rows, 2),
                             .detail = (enum detail)rows_int(&rows, 3)};
        if (removal.rows.len >= count && row.time_ms >= whole_until_ms)
            break;
        if (row.time_ms < coarse_until_ms)
            whole_until_ms = time_ceil(row.time_ms + 1, HOUR_MS);
        if (!vec_push(&removal.rows, row))
            return err_nomem(err);
    }
    rows_end(&rows);
    upkeep->worked = upkeep->store->shrinking = true;
    return rows_ok(&rows) && upkeep_write(upkeep, expire_rows, &removal, err);
}

static struct rows services_by_age(struct upkeep *upkeep, struct err *err) {
    return db_rows(&upkeep->reader->db, err,
                   "SELECT id, coarse_until_ms, (SELECT time_ms FROM profile WHERE service = service.id AND detail != 4"
                   " ORDER BY time_ms) AS oldest FROM service WHERE oldest IS NOT NULL ORDER BY oldest");
}

bool upkeep_retention(struct upkeep *upkeep, struct err *err) {
    int64_t retention_ms = upkeep->limits.retention_ms;
    if (!retention_ms)
        return true;
    SCOPED(rows_end) struct rows rows = services_by_age(upkeep, err);
    while (rows_next(&rows)) {
        int64_t coarse_until_ms = rows_int(&rows, 1);
        int64_t oldest_ms = rows_int(&rows, 2);
        int64_t before_ms = MAX(upkeep->trusted_ms - retention_ms, 0);
        if (before_ms < coarse_until_ms)
            before_ms = time_floor(before_ms, HOUR_MS);
        int64_t slack_ms = upkeep->store->shrinking ? 0 : retention_slack_ms(retention_ms);
        if (oldest_ms + slack_ms < before_ms) {
            int64_t service = rows_int(&rows, 0);
            rows_end(&rows);
            return expire(upkeep, service, coarse_until_ms, before_ms, PROFILES_PER_STEP, err);
        }
        int64_t past_ms = oldest_ms + retention_slack_ms(retention_ms) + 1;
        upkeep_wake_at(upkeep, (past_ms < coarse_until_ms ? time_ceil(past_ms, HOUR_MS) : past_ms) + retention_ms);
    }
    return rows_ok(&rows);
}

static bool stop_waiting(struct db *db, void *context, struct err *err) {
    int64_t id = 0;
    for (size_t i = 0; i < PROFILES_PER_STEP && id != DB_NONE; i++)
        if (!db_int(db, &id, err, "SELECT id FROM profile WHERE drop_ms <= ? ORDER BY drop_ms LIMIT 1",
                    DB_INT(*(const int64_t *)context)) ||
            (id != DB_NONE && !chain_stop_waiting(db, id, err)))
            return false;
    return true;
}

/* Drops baselines whose wait ends by that time. */
static bool drop_baselines(struct upkeep *upkeep, int64_t until_ms, struct err *err) {
    int64_t first_ms;
    if (!db_int(&upkeep->reader->db, &first_ms, err, "SELECT min(drop_ms) FROM profile WHERE drop_ms IS NOT NULL"))
        return false;
    if (first_ms != DB_NONE && first_ms <= until_ms) {
        upkeep->worked = upkeep->store->shrinking = true;
        return upkeep_write(upkeep, stop_waiting, &until_ms, err);
    }
    if (first_ms != DB_NONE)
        upkeep_wake_at(upkeep, time_ceil(first_ms, HOUR_MS));
    return true;
}

bool upkeep_baselines(struct upkeep *upkeep, struct err *err) {
    return drop_baselines(upkeep, upkeep->trusted_ms, err);
}

bool upkeep_size(struct upkeep *upkeep, struct err *err) {
    struct db *db = &upkeep->reader->db;
    int64_t used;
    int64_t profiles;
    int64_t oldest_baseline_ms;
    if (!upkeep->limits.max_bytes)
        return true;
    if (!db_int(db, &used, err,
                "SELECT (page_count - freelist_count) * page_size"
                " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"))
        return false;
    if ((uint64_t)used <= upkeep->limits.max_bytes)
        return true;
    if (!db_int(db, &profiles, err, "SELECT sum(profiles) FROM catalog") ||
        !db_int(db, &oldest_baseline_ms, err, "SELECT min(drop_ms) FROM profile WHERE drop_ms IS NOT NULL"))
        return false;
    SCOPED(rows_end) struct rows rows = services_by_age(upkeep, err);
    bool any = rows_next(&rows);
    if (!rows_ok(&rows))
        return false;
    /* A baseline is worth more than an old profile, but not the last ones that can still be asked about. */
    int64_t waiting;
    if (!db_int(db, &waiting, err, "SELECT count(*) FROM profile WHERE drop_ms IS NOT NULL"))
        return false;
    if (!any || 2 * waiting > profiles) {
        rows_end(&rows);
        return oldest_baseline_ms == DB_NONE || drop_baselines(upkeep, oldest_baseline_ms, err);
    }
    int64_t service = rows_int(&rows, 0);
    int64_t coarse_until_ms = rows_int(&rows, 1);
    int64_t before_ms = rows_next(&rows) ? rows_int(&rows, 2) + 1 : INT64_MAX;
    rows_end(&rows);
    if (before_ms < coarse_until_ms)
        before_ms = time_ceil(before_ms, HOUR_MS);
    /* Half of the excess at a time, by the average size, so that little more goes than must. */
    double share = 1 - ((double)upkeep->limits.max_bytes / (double)used);
    size_t count = (size_t)MIN(share * (double)profiles / 2, PROFILES_PER_STEP) + 1;
    return rows_ok(&rows) && expire(upkeep, service, coarse_until_ms, before_ms, count, err);
}

static bool doom_report(void *context, const struct report *report, struct err *err) {
    struct removal *removal = context;
    struct doomed row = {report->id, report->service, report->catalog, 0, report->time_ms, report->detail};
    if (!report->selected)
        return true;
    if (report->traits & TRAIT_CHAINED)
        row.process = report->process;
    removal->dumps += report_is_dump(report);
    return vec_push(&removal->rows, row) || err_nomem(err);
}

static int compare_processes(const void *left, const void *right) {
    return ORDER(((const struct doomed *)left)->process, ((const struct doomed *)right)->process);
}

static bool delete_rows(struct db *db, void *context, struct err *err) {
    struct removal *removal = context;
    sort_unless_sorted(removal->rows.at, removal->rows.len, sizeof *removal->rows.at, compare_processes);
    for (size_t i = 0; i < removal->rows.len; i++) {
        const struct doomed *row = &removal->rows.at[i];
        bool last_of_process = row->process && (i + 1 == removal->rows.len || row[1].process != row->process);
        if (!delete_row(db, row, err) || !note_removed(db, row, 0, err) ||
            (last_of_process && !chain_repair(db, row->process, err)))
            return false;
    }
    return true;
}

bool store_delete(struct store *store, const struct selection *selection, uint64_t *deleted, struct err *err) {
    SCOPED(removal_deinit) struct removal removal = {0};
    struct store_reader *reader = NULL;
    pthread_mutex_lock(&store->upkeep_lock);
    bool ok = store_reader_open(store, NULL, &reader, err) &&
              scan_reports(&reader->db, selection, SCAN_INDEX_ONLY, doom_report, &removal, err);
    store_reader_close(&reader);
    ok = ok && store_write(store, DURABLE, delete_rows, &removal, err);
    store->shrinking |= ok && removal.rows.len;
    pthread_mutex_unlock(&store->upkeep_lock);
    if (ok)
        *deleted = removal.dumps;
    return ok;
}
