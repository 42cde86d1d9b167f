/* Deletes the stacks, locations and modules that no block uses any more, and catalogs and services that are empty. */
#include "lib/store/block.h"
#include "lib/store/entries.h"
#include "lib/store/upkeep.h"

enum {
    /* A sweep reads every block of a catalog, so a large one waits until this share of it has gone. */
    REMOVED_SHARE = 8,
    SMALL_CATALOG_PROFILES = 256,
};

struct sweep {
    int64_t catalog, service, marked_through; /* a profile's id */
    char service_name[SERVICE_MAX_BYTES + 1];
    struct build_id build;
    VEC(bool) used[ENTRY_KINDS];
    bool changed;
};

static void sweep_deinit(struct sweep *sweep) {
    for (enum entry_kind kind = 0; kind < ENTRY_KINDS; kind++)
        vec_deinit(&sweep->used[kind]);
}

static bool size_marks(struct sweep *sweep, struct db *db, struct err *err) {
    for (enum entry_kind kind = 0; kind < ENTRY_KINDS; kind++) {
        size_t limit;
        if (!entries_limit(db, kind, sweep->catalog, &limit, err))
            return false;
        while (sweep->used[kind].len < limit)
            if (!vec_push(&sweep->used[kind], false))
                return err_nomem(err);
    }
    return true;
}

static void mark(struct sweep *sweep, enum entry_kind kind, const uint32_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (numbers[i] < sweep->used[kind].len)
            sweep->used[kind].at[numbers[i]] = true;
}

/* Roll-ups need no look: they have no stack that their profiles lack, and go when one of those does. */
static bool mark_new_blocks(struct sweep *sweep, struct db *db, struct err *err) {
    SCOPED(block_deinit) struct block block = {0};
    if (!size_marks(sweep, db, err))
        return false;
    SCOPED(rows_end) struct rows rows =
        db_rows(db, err, "SELECT data FROM profile CROSS JOIN block USING (id) WHERE catalog = ? AND profile.id > ?",
                DB_INT(sweep->catalog), DB_INT(sweep->marked_through));
    while (rows_next(&rows)) {
        if (!block_decode(&block, rows_blob(&rows, 0), 0, err))
            return false;
        mark(sweep, ENTRY_STACK, block.stacks.at, block.rows);
    }
    return rows_ok(&rows) && db_int(db, &sweep->marked_through, err, "SELECT ifnull(max(id), 0) FROM profile");
}

/* Marks what the remaining stacks, or locations, are made of. */
static bool mark_parts(struct sweep *sweep, struct db *db, enum entry_kind kind, struct err *err) {
    SCOPED(rows_end) struct rows rows = entries_rows(db, kind, sweep->catalog, err);
    while (rows_next(&rows)) {
        uint32_t numbers[STACK_MAX_DEPTH];
        size_t depth = 1;
        struct location location;
        if (kind == ENTRY_STACK ? !entry_stack_decode(rows_blob(&rows, 2), numbers, &depth, err)
                                : !entry_location_decode(rows_blob(&rows, 2), &location, err))
            return false;
        mark(sweep, kind - 1, kind == ENTRY_STACK ? numbers : &location.module, depth);
    }
    return rows_ok(&rows);
}

static bool delete_unmarked(struct sweep *sweep, struct db *db, enum entry_kind kind, int64_t *deleted,
                            struct err *err) {
    static const char *const sql[] = {
        [ENTRY_MODULE] = "DELETE FROM module WHERE id >= ? AND id < ?",
        [ENTRY_LOCATION] = "DELETE FROM location WHERE id >= ? AND id < ?",
        [ENTRY_STACK] = "DELETE FROM stack WHERE id >= ? AND id < ?",
    };
    *deleted = 0;
    for (uint32_t at = 0, end = 0; at < sweep->used[kind].len; at = ++end) {
        while (end < sweep->used[kind].len && !sweep->used[kind].at[end])
            end++;
        if (end == at)
            continue;
        if (!db_run(db, err, sql[kind], DB_INT(entry_id(sweep->catalog, at)), DB_INT(entry_id(sweep->catalog, end))))
            return false;
        *deleted += sqlite3_changes64(db->handle);
    }
    return true;
}

static bool write_sweep(struct db *db, void *context, struct err *err) {
    struct sweep *sweep = context;
    int64_t stacks;
    int64_t others;
    int64_t profiles;
    if (!mark_new_blocks(sweep, db, err) || !delete_unmarked(sweep, db, ENTRY_STACK, &stacks, err) ||
        !db_int(db, &profiles, err,
                "UPDATE catalog SET stacks = stacks - ?, removed = 0 WHERE id = ? RETURNING profiles", DB_INT(stacks),
                DB_INT(sweep->catalog)))
        return false;
    sweep->changed = stacks || !profiles;
    for (enum entry_kind kind = ENTRY_STACK; sweep->changed && kind > ENTRY_MODULE; kind--)
        if (!mark_parts(sweep, db, kind, err) || !delete_unmarked(sweep, db, kind - 1, &others, err))
            return false;
    return profiles ||
           (db_run(db, err, "DELETE FROM catalog WHERE id = ?", DB_INT(sweep->catalog)) &&
            db_run(db, err,
                   "DELETE FROM service WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM catalog WHERE service = ?1)",
                   DB_INT(sweep->service)));
}

/* Leaves sweep->catalog 0 if none is due. */
static bool find_catalog(struct sweep *sweep, struct db *db, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(db, err,
                "SELECT catalog.id, service, name, build FROM catalog JOIN service ON service.id = service"
                " WHERE removed > 0 AND (removed * ? >= profiles OR profiles <= ?)",
                DB_INT(REMOVED_SHARE), DB_INT(SMALL_CATALOG_PROFILES));
    if (!rows_next(&rows))
        return rows_ok(&rows);
    struct bytes build = rows_blob(&rows, 3);
    sweep->catalog = rows_int(&rows, 0);
    sweep->service = rows_int(&rows, 1);
    snprintf(sweep->service_name, sizeof sweep->service_name, "%s", rows_text(&rows, 2));
    sweep->build = build_id_of(build.data, build.len);
    return true;
}

/* Most blocks are read without the write lock; only those that arrive meanwhile are read under it. */
bool upkeep_sweep(struct upkeep *upkeep, struct err *err) {
    struct store *store = upkeep->store;
    SCOPED(sweep_deinit) struct sweep sweep = {0};
    if (!find_catalog(&sweep, &upkeep->reader->db, err))
        return false;
    if (!sweep.catalog)
        return true;
    upkeep->worked = store->shrinking = true;
    if (!mark_new_blocks(&sweep, &upkeep->reader->db, err))
        return false;
    store_reader_pause(upkeep->reader);
    pthread_mutex_lock(&store->write_lock);
    bool ok = store_write_locked(store, MAY_BE_LOST, write_sweep, &sweep, err);
    if (sweep.changed)
        catalog_cache_retire(&store->catalogs, sweep.service_name, &sweep.build);
    pthread_mutex_unlock(&store->write_lock);
    return ok;
}
