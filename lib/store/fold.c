/* keep-detail: replaces the blocks of an hour's dumps by digests. The dumps' rows stay, so that repeats are still
 * known, and coverage and series do not change. One digest has the counted values. The in-use values are split at
 * the borders of hours, into a digest for each run of hours over which they are the same. */
#include "lib/store/chain.h"
#include "lib/store/plan.h"
#include "lib/store/rollup.h"

enum {
    DUMPS_PER_STEP = 512,
    QUIET_MS = 3000, /* old dumps that are being sent, perhaps out of order, should all be in first */
};

struct member {
    int64_t id, time_ms, from_ms, end_ms, base;
};

struct share {
    int64_t from_ms, end_ms; /* both 0 for the counted values */
    struct term term;
};

struct digest {
    int64_t from_ms, end_ms;
    struct buf data;
};

/* Dumps of one hour, series, catalog and kind. */
struct fold {
    struct upkeep *upkeep;
    int64_t service, series, catalog, source, cumulative, hour_ms;
    field_set fields;
    int64_t arrived_ms;
    VEC(struct member) members;
    VEC(struct share) shares;
    VEC(struct digest) digests;
};

static void fold_deinit(struct fold *fold) {
    for (size_t i = 0; i < fold->digests.len; i++)
        buf_deinit(&fold->digests.at[i].data);
    vec_deinit(&fold->digests);
    vec_deinit(&fold->shares);
    vec_deinit(&fold->members);
}

/* Leaves fold->service 0 if no dump has ceased to stand before that time. */
static bool find_oldest(struct fold *fold, int64_t before_ms, struct err *err) {
    struct upkeep *upkeep = fold->upkeep;
    SCOPED(rows_end) struct rows rows =
        db_rows(&upkeep->reader->db, err,
                "SELECT end_ms, time_ms, fields, service, series, catalog, source, traits & ?"
                " FROM profile WHERE detail = ? ORDER BY end_ms",
                DB_INT(TRAIT_CUMULATIVE), DB_INT(DETAIL_FULL));
    int at = 0;
    if (!rows_next(&rows))
        return rows_ok(&rows);
    int64_t end_ms = rows_int(&rows, at++);
    if (end_ms >= before_ms) {
        upkeep_wake_at(upkeep, time_ceil(end_ms + 1, HOUR_MS) + upkeep->limits.keep_detail_ms);
        return true;
    }
    fold->hour_ms = time_floor(rows_int(&rows, at++), HOUR_MS);
    fold->fields = (field_set)rows_int(&rows, at++);
    int64_t *keys[] = {&fold->service, &fold->series, &fold->catalog, &fold->source, &fold->cumulative};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        *keys[i] = rows_int(&rows, at++);
    return true;
}

static bool find_members(struct fold *fold, int64_t before_ms, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(
        &fold->upkeep->reader->db, err,
        "SELECT id, time_ms, from_ms, end_ms, ifnull(base, 0), arrived_ms FROM profile INDEXED BY profile_by_time"
        " WHERE service = ? AND time_ms >= ? AND time_ms < ? AND series = ? AND catalog = ? AND source = ?"
        " AND fields = ? AND traits & ? = ? AND end_ms < ? AND detail <= ? AND detail != 4 LIMIT ?",
        DB_INT(fold->service), DB_INT(fold->hour_ms), DB_INT(fold->hour_ms + HOUR_MS), DB_INT(fold->series),
        DB_INT(fold->catalog), DB_INT(fold->source), DB_INT(fold->fields), DB_INT(TRAIT_CUMULATIVE),
        DB_INT(fold->cumulative), DB_INT(before_ms), DB_INT(DETAIL_COARSE), DB_INT(DUMPS_PER_STEP));
    while (rows_next(&rows)) {
        int64_t values[6];
        for (int i = 0; i < (int)COUNT_OF(values); i++)
            values[i] = rows_int(&rows, i);
        if (!vec_push(&fold->members, (struct member){values[0], values[1], values[2], values[3], values[4]}))
            return err_nomem(err);
        if (values[5] <= fold->upkeep->now_ms)
            fold->arrived_ms = MAX(fold->arrived_ms, values[5]);
    }
    return rows_ok(&rows) && (fold->members.len || err_damaged(err, "two indexes of the profiles disagree"));
}

static bool add_shares(struct fold *fold, const struct member *member, struct err *err) {
    struct share share = {.term = {fold->catalog, member->id, member->base}};
    if (fold->fields & ~FIELDS_INUSE && !vec_push(&fold->shares, share))
        return err_nomem(err);
    for (int64_t from_ms = member->from_ms; from_ms < member->end_ms; from_ms = share.end_ms) {
        share.from_ms = time_floor(from_ms, HOUR_MS);
        share.end_ms = share.from_ms + HOUR_MS;
        share.term.argument = MIN(member->end_ms, share.end_ms) - from_ms;
        if (share.term.argument == HOUR_MS)
            share.end_ms = time_floor(member->end_ms, HOUR_MS);
        if (!vec_push(&fold->shares, share))
            return err_nomem(err);
    }
    return true;
}

static int compare_hours(const struct share *a, const struct share *b) {
    return a->from_ms != b->from_ms ? ORDER(a->from_ms, b->from_ms) : ORDER(a->end_ms, b->end_ms);
}

static int compare_shares(const void *left, const void *right) {
    const struct share *a = left;
    const struct share *b = right;
    int order = compare_hours(a, b);
    return order ? order : ORDER(a->term.profile, b->term.profile);
}

static bool ends_digest(const struct fold *fold, size_t share) {
    return share + 1 == fold->shares.len || compare_hours(&fold->shares.at[share], &fold->shares.at[share + 1]) != 0;
}

/* Makes none unless they would be fewer than the dumps. */
static bool make_digests(struct fold *fold, struct err *err) {
    struct db *db = &fold->upkeep->reader->db;
    size_t count = 0;
    for (size_t i = 0; i < fold->members.len; i++)
        if (!add_shares(fold, &fold->members.at[i], err))
            return false;
    sort_unless_sorted(fold->shares.at, fold->shares.len, sizeof *fold->shares.at, compare_shares);
    for (size_t i = 0; i < fold->shares.len; i++)
        count += ends_digest(fold, i);
    if (count >= fold->members.len && fold->members.len < DUMPS_PER_STEP)
        return true;
    SCOPED(vec_scoped) term_list terms = {0};
    SCOPED(vec_scoped) rollup_list rollups = {0};
    const struct period hour = {fold->hour_ms, fold->hour_ms + HOUR_MS};
    uint64_t rows_read = 0;
    for (size_t i = 0; i < fold->shares.len; i++) {
        const struct share *share = &fold->shares.at[i];
        enum term_kind kind = share->end_ms ? TERM_WEIGHTED : TERM_COUNTED;
        if (!vec_push(&terms, share->term))
            return err_nomem(err);
        if (!ends_digest(fold, i))
            continue;
        if (!vec_push(&fold->digests, (struct digest){.from_ms = share->from_ms, .end_ms = share->end_ms}))
            return err_nomem(err);
        if (!rollups_find(db, fold->catalog, kind, &hour, 1, ROLLUP_LEVELS - 1, &rollups, err) ||
            !plan_merge(db, kind, terms.at, terms.len, &rollups, &fold->digests.at[fold->digests.len - 1].data,
                        &rows_read, err))
            return false;
        terms.len = 0;
    }
    return true;
}

static bool insert_digest(struct db *db, const struct fold *fold, const struct digest *digest, struct err *err) {
    static const struct totals none;
    struct totals_room room;
    return db_run(db, err,
                  "INSERT INTO profile (service, series, catalog, time_ms, source, fields, traits, detail, from_ms,"
                  " end_ms, totals) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  DB_INT(fold->service), DB_INT(fold->series), DB_INT(fold->catalog), DB_INT(fold->hour_ms),
                  DB_INT(fold->source), DB_INT(fold->fields & (digest->end_ms ? FIELDS_INUSE : ~FIELDS_INUSE)),
                  DB_INT(fold->cumulative), DB_INT(DETAIL_DIGEST), DB_INT(digest->from_ms), DB_INT(digest->end_ms),
                  DB_BLOB(totals_encode(&none, &room))) &&
           db_run(db, err, "INSERT INTO block VALUES (last_insert_rowid(), ?)", DB_BLOB(buf_bytes(&digest->data))) &&
           service_reach(db, fold->service, digest->end_ms - fold->hour_ms, err);
}

static bool write_member(struct db *db, const struct fold *fold, const struct member *member, struct err *err) {
    const struct upkeep *upkeep = fold->upkeep;
    if (!db_run(db, err, "UPDATE service SET coarse_until_ms = max(coarse_until_ms, ?) WHERE id = ?",
                DB_INT(time_ceil(MAX(member->end_ms, member->time_ms + 1), HOUR_MS)), DB_INT(fold->service)))
        return false;
    if (!fold->digests.len)
        return db_run(db, err, "UPDATE profile SET detail = ? WHERE id = ?", DB_INT(DETAIL_COARSE),
                      DB_INT(member->id)) &&
               rollup_ask(db, fold->service, member->time_ms, upkeep->now_ms, err);
    return chain_retire(db, member->id, DETAIL_FOLDED, upkeep->trusted_ms, err) &&
           rollup_drop(db, fold->service, fold->catalog, member->time_ms, upkeep->now_ms, err);
}

static bool write_fold(struct db *db, void *context, struct err *err) {
    const struct fold *fold = context;
    for (size_t i = 0; i < fold->members.len; i++) {
        const struct member *member = &fold->members.at[i];
        int64_t unchanged;
        if (!db_int(db, &unchanged, err,
                    "SELECT (from_ms, end_ms, ifnull(base, 0)) = (?, ?, ?) FROM profile WHERE id = ?",
                    DB_INT(member->from_ms), DB_INT(member->end_ms), DB_INT(member->base), DB_INT(member->id)))
            return false;
        if (unchanged != 1)
            return true; /* a late report has come between; the next step starts again */
    }
    for (size_t i = 0; i < fold->digests.len; i++)
        if (!insert_digest(db, fold, &fold->digests.at[i], err))
            return false;
    for (size_t i = 0; i < fold->members.len; i++)
        if (!write_member(db, fold, &fold->members.at[i], err))
            return false;
    return rollup_ask(db, fold->service, fold->hour_ms, fold->upkeep->now_ms, err) &&
           service_touch(db, fold->service, err) && store_note_time(db, fold->upkeep->trusted_ms, err);
}

bool upkeep_fold(struct upkeep *upkeep, struct err *err) {
    SCOPED(fold_deinit) struct fold fold = {.upkeep = upkeep};
    int64_t before_ms = time_floor(MAX(upkeep->trusted_ms - upkeep->limits.keep_detail_ms, 0), HOUR_MS);
    if (!upkeep->limits.keep_detail_ms)
        return true;
    if (!find_oldest(&fold, before_ms, err) || (fold.service && !find_members(&fold, before_ms, err)))
        return false;
    if (!fold.service)
        return true;
    if (upkeep->now_ms < fold.arrived_ms + QUIET_MS) {
        upkeep->next_ms = time_sooner(upkeep->next_ms, fold.arrived_ms + QUIET_MS);
        return true;
    }
    upkeep->worked = upkeep->store->shrinking = true;
    return make_digests(&fold, err) && upkeep_write(upkeep, write_fold, &fold, err);
}
