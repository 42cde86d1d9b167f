#include "lib/store/retention/sweep.h"

#include "lib/store/db/block.h"
#include "lib/store/db/entries.h"
#include "lib/store/index/service.h"
#include "lib/store/ingest/catalog.h"

#include <stdio.h>

enum { IDS_PER_STEP = 1 << 16, ROWS_PER_STEP = 32 << 20, STEPS_WORTH_WAITING_FOR = 64 };
enum { LOG_BYTES_PER_STACK = 256 };

/* A sweep reads every block of a catalog, so a large one waits until an eighth of it has gone. */
#define DUE_CATALOGS                                                                                                   \
    "SELECT catalog.id, service, removed, name, build FROM catalog JOIN service ON service.id = service"               \
    " WHERE removed > 0 AND (removed * 8 >= swept_profiles OR swept_profiles <= 256) LIMIT 1024"

/* What one catalog still uses. */
struct marks {
    int64_t catalog, service, removed, profiles;
    char service_name[SERVICE_MAX_BYTES + 1];
    struct build_id build;
    VEC(bool) used[ENTRY_KINDS];
    uint32_t swept, sweeping; /* the stacks below these numbers are done, and are once the transaction is */
    bool changed;
};

struct sweep {
    struct store *store;
    struct key_set catalogs; /* numbered like their marks */
    VEC(struct marks) marks; /* those that are still to be written */
    int64_t through[2];      /* the ids of the last profile and the last partial that are marked */
    size_t steps;
    struct block block;
};

static void drop_last_marks(struct sweep *sweep) {
    struct marks *marks = &sweep->marks.at[--sweep->marks.len];
    for (enum entry_kind kind = 0; kind < ENTRY_KINDS; kind++)
        vec_deinit(&marks->used[kind]);
}

void sweep_abandon(struct store *store) {
    struct sweep *sweep = store->sweep;
    if (!sweep)
        return;
    while (sweep->marks.len)
        drop_last_marks(sweep);
    vec_deinit(&sweep->marks);
    key_set_deinit(&sweep->catalogs);
    block_deinit(&sweep->block);
    free(sweep);
    store->sweep = NULL;
}

static bool size_marks(struct marks *marks, struct db *db, struct err *err) {
    for (enum entry_kind kind = 0; kind < ENTRY_KINDS; kind++) {
        size_t limit;
        if (!entries_limit(db, kind, marks->catalog, &limit, err))
            return false;
        while (marks->used[kind].len < limit)
            if (!vec_push(&marks->used[kind], false))
                return err_nomem(err);
    }
    return true;
}

static void mark(struct marks *marks, enum entry_kind kind, const uint32_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (numbers[i] < marks->used[kind].len)
            marks->used[kind].at[numbers[i]] = true;
}

static bool mark_block(struct sweep *sweep, struct marks *marks, struct db *db, const char *sql, int64_t id,
                       struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(db, err, sql, DB_INT(id));
    struct block *block = &sweep->block;
    block->rows = 0;
    if (!rows_next(&rows))
        return rows_ok(&rows);
    if (!block_decode(block, rows_blob(&rows, 0), 0, err) ||
        (block->rows && block->stacks.at[block->rows - 1] >= marks->used[ENTRY_STACK].len &&
         !size_marks(marks, db, err)))
        return false;
    mark(marks, ENTRY_STACK, block->stacks.at, block->rows);
    return true;
}

/* Goes on for about `budget` rows of blocks, and says if it has reached the end. Compacted partials need no look: they
 * have no stack that their reports lack, and go when one of those does. */
static bool mark_blocks(struct sweep *sweep, struct db *db, int64_t budget, bool *done, struct err *err) {
    static const char *const lists[] = {"SELECT id, catalog FROM profile WHERE id > ?",
                                        "SELECT id, iif(hour_ms IS NULL, 0, catalog) FROM partial WHERE id > ?"};
    static const char *const blocks[] = {"SELECT data FROM block WHERE id = ?",
                                         "SELECT data FROM partial WHERE id = ?"};
    for (size_t table = 0; table < COUNT_OF(lists); table++) {
        SCOPED(rows_end) struct rows rows = db_rows(db, err, lists[table], DB_INT(sweep->through[table]));
        for (; budget > 0 && rows_next(&rows); budget -= ROWS_PER_STEP / IDS_PER_STEP) {
            uint32_t number = key_set_find(&sweep->catalogs, (uint64_t)rows_int(&rows, 1));
            sweep->through[table] = rows_int(&rows, 0);
            if (number >= sweep->marks.len)
                continue;
            sweep->marks.at[number].profiles += table == 0;
            if (!mark_block(sweep, &sweep->marks.at[number], db, blocks[table], sweep->through[table], err))
                return false;
            budget -= (int64_t)sweep->block.rows;
        }
        if (!rows_ok(&rows))
            return false;
    }
    *done = budget > 0;
    return true;
}

/* Marks what the remaining stacks, or locations, are made of. */
static bool mark_parts(struct marks *marks, struct db *db, enum entry_kind kind, struct err *err) {
    SCOPED(rows_end) struct rows rows = entries_rows(db, kind, marks->catalog, err);
    while (rows_next(&rows)) {
        uint32_t numbers[STACK_MAX_DEPTH];
        size_t depth = 1;
        struct location location;
        if (kind == ENTRY_STACK ? !entry_stack_decode(rows_blob(&rows, 2), numbers, &depth, err)
                                : !entry_location_decode(rows_blob(&rows, 2), &location, err))
            return false;
        mark(marks, kind - 1, kind == ENTRY_STACK ? numbers : &location.module, depth);
    }
    return rows_ok(&rows);
}

/* From the number *at on, until `most` are gone. It leaves *at where it has stopped, or else at UINT32_MAX. */
static bool delete_unmarked(struct marks *marks, struct db *db, enum entry_kind kind, uint32_t *at, size_t most,
                            size_t *deleted, struct err *err) {
    static const char *const sql[] = {
        [ENTRY_MODULE] = "DELETE FROM module WHERE id >= ? AND id < ?",
        [ENTRY_LOCATION] = "DELETE FROM location WHERE id >= ? AND id < ?",
        [ENTRY_STACK] = "DELETE FROM stack WHERE id >= ? AND id < ?",
    };
    const typeof(marks->used[0]) *used = &marks->used[kind];
    for (*deleted = 0; *at < used->len && *deleted < most;) {
        uint32_t end = *at;
        while (end < used->len && !used->at[end] && end - *at < most)
            end++;
        if (end > *at &&
            !db_run(db, err, sql[kind], DB_INT(entry_id(marks->catalog, *at)), DB_INT(entry_id(marks->catalog, end))))
            return false;
        *deleted += end > *at ? (size_t)sqlite3_changes64(db->handle) : 0;
        *at = MAX(end, *at + 1);
    }
    *at = *at < used->len ? *at : UINT32_MAX;
    return true;
}

/* Once the stacks are done. A catalog that has lost profiles since the pass began stays due. */
static bool finish_catalog(struct sweep *sweep, struct marks *marks, struct db *db, struct err *err) {
    for (enum entry_kind kind = ENTRY_STACK; marks->changed && kind > ENTRY_MODULE; kind--)
        if (!mark_parts(marks, db, kind, err) ||
            !delete_unmarked(marks, db, kind - 1, &(uint32_t){0}, SIZE_MAX, &(size_t){0}, err))
            return false;
    if (!db_run(db, err, "UPDATE catalog SET removed = removed - ?, swept_profiles = ? WHERE id = ?",
                DB_INT(marks->removed), DB_INT(marks->profiles), DB_INT(marks->catalog)))
        return false;
    return marks->profiles ||
           (db_run(db, err, "DELETE FROM catalog WHERE id = ? AND removed = 0", DB_INT(marks->catalog)) &&
            service_remove_unused(sweep->store, marks->service, err));
}

static bool write_sweep(struct db *db, void *context, struct err *err) {
    struct sweep *sweep = context;
    struct marks *marks = &sweep->marks.at[sweep->marks.len - 1];
    size_t stacks, most = store_step_size(sweep->store, LOG_BYTES_PER_STACK);
    marks->sweeping = marks->swept;
    if (!mark_blocks(sweep, db, INT64_MAX, &(bool){0}, err) || !size_marks(marks, db, err) ||
        !delete_unmarked(marks, db, ENTRY_STACK, &marks->sweeping, most, &stacks, err) ||
        !db_run(db, err, "UPDATE catalog SET stacks = stacks - ? WHERE id = ?", DB_INT(stacks), DB_INT(marks->catalog)))
        return false;
    marks->changed |= stacks || !marks->profiles;
    return marks->sweeping < UINT32_MAX || finish_catalog(sweep, marks, db, err);
}

static bool begin(struct upkeep *upkeep, struct err *err) {
    struct store *store = upkeep->store;
    SCOPED(rows_end) struct rows rows = db_rows(&upkeep->reader->db, err, DUE_CATALOGS);
    while (rows_next(&rows)) {
        struct bytes build = rows_blob(&rows, 4);
        struct marks marks = {rows_int(&rows, 0), rows_int(&rows, 1), rows_int(&rows, 2),
                              .build = build_id_of(build.data, build.len)};
        snprintf(marks.service_name, sizeof marks.service_name, "%s", rows_text(&rows, 3));
        if ((!store->sweep && !(store->sweep = calloc(1, sizeof *store->sweep))) ||
            !vec_push(&store->sweep->marks, marks))
            return err_nomem(err);
        store->sweep->store = store;
        if (!key_set_add(&store->sweep->catalogs, (uint64_t)marks.catalog, &(uint32_t){0}, err))
            return false;
    }
    return rows_ok(&rows);
}

/* Most blocks are read without the write lock; only those that arrive meanwhile are read under it. */
static bool step(struct upkeep *upkeep, struct sweep *sweep, struct err *err) {
    struct store *store = upkeep->store;
    struct marks *marks = &sweep->marks.at[sweep->marks.len - 1];
    bool done;
    upkeep->worked = store->shrinking = true;
    if (!mark_blocks(sweep, &upkeep->reader->db, ROWS_PER_STEP, &done, err))
        return false;
    sweep->steps += !done;
    if (!done)
        return true;
    store_reader_pause(upkeep->reader);
    store_lock_writer(store);
    bool ok = store_write_locked(store, WRITE_REMOVES, write_sweep, sweep, err);
    if (marks->changed)
        catalog_cache_retire(&store->catalogs, marks->service_name, &marks->build);
    store_unlock_writer(store);
    if ((marks->swept = marks->sweeping) == UINT32_MAX)
        drop_last_marks(sweep);
    return ok;
}

bool upkeep_sweep(struct upkeep *upkeep, struct err *err) {
    struct store *store = upkeep->store;
    bool ok =
        (store->sweep || upkeep->purging || begin(upkeep, err)) && (!store->sweep || step(upkeep, store->sweep, err));
    if (!ok || (store->sweep && !store->sweep->marks.len))
        sweep_abandon(store);
    return ok;
}

bool sweep_is_worth_waiting_for(struct upkeep *upkeep, bool *out, struct err *err) {
    const struct store *store = upkeep->store;
    int64_t due = DB_NONE;
    if (!store->sweep && !db_int(&upkeep->reader->db, &due, err, DUE_CATALOGS))
        return false;
    *out = !upkeep->troubled && (store->sweep ? store->sweep->steps < STEPS_WORTH_WAITING_FOR : due != DB_NONE);
    return true;
}
