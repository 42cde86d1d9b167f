#include "lib/store/summary.h"

#include "lib/base/hash.h"
#include "lib/store/rollup.h"
#include "lib/store/scan.h"

static int64_t cell_end_ms(const struct cell *cell) {
    return cell->start_ms + rollup_cell_ms(cell->level);
}

bool summary_decode(struct bytes data, struct summary *out, struct err *err) {
    struct cursor c = {.base = data.data, .len = data.len - sizeof(uint64_t)};
    if (data.len < sizeof(uint64_t) || hash64(c.base, c.len, 0) != load_u64le(c.base + c.len))
        return err_damaged(err, "a summary does not match its checksum");
    if (!stored_bytes_take(&c, &out->bundles, err))
        return false;
    out->recipes = (struct bytes){c.base + c.pos, cursor_left(&c)};
    return true;
}

static bool join_bundle(void *bundler, const struct bundle *bundle, const struct scan_origin *origin, struct err *err) {
    (void)origin;
    return bundler_add(bundler, bundle, err);
}

/* Every change marks the chore of its minute, and only upkeep takes chores away. */
static bool count_changes(struct db *db, const struct cell *cell, int64_t *out, struct err *err) {
    return db_int(db, out, err,
                  "SELECT sum(marks) FROM chore WHERE level = 0 AND service = ? AND start_ms >= ? AND start_ms < ?",
                  DB_INT(cell->service), DB_INT(cell->start_ms), DB_INT(cell_end_ms(cell)));
}

bool summary_draft_init(struct summary_draft *draft, struct db *db, struct cell cell, struct err *err) {
    SCOPED(bundler_deinit) struct bundler bundler = {.end_ms = cell_end_ms(&cell)};
    struct scan_visitor visitor = {.context = &bundler, .depth = SCAN_WHOLE_ROWS, .bundle = join_bundle};
    visitor.step_ms = cell.level ? rollup_cell_ms(cell.level - 1) : 0;
    *draft = (struct summary_draft){.cell = cell};
    if (!count_changes(db, &cell, &draft->changes, err) ||
        !scan_period(db, cell.service, cell.start_ms, bundler.end_ms, &visitor, err))
        return false;
    bundler_encode(&bundler, &draft->bundles);
    draft->reach_ms = MAX(bundler.reach_ms, bundler.end_ms);
    return buf_ok(&draft->bundles, err);
}

void summary_draft_deinit(struct summary_draft *draft) {
    buf_deinit(&draft->bundles);
    recipe_writer_deinit(&draft->recipes);
}

static bool delete_summary(struct db *db, const struct cell *cell, struct err *err) {
    return db_run(db, err, "DELETE FROM summary WHERE service = ? AND start_ms = ? AND end_ms = ?",
                  DB_INT(cell->service), DB_INT(cell->start_ms), DB_INT(cell_end_ms(cell)));
}

bool summary_draft_store(struct summary_draft *draft, struct db *db, struct err *err) {
    SCOPED(buf_deinit) struct buf data = {0};
    const struct cell *cell = &draft->cell;
    int64_t changes;
    if (!count_changes(db, cell, &changes, err))
        return false;
    if (changes != draft->changes)
        return true;
    stored_bytes_put(&data, buf_bytes(&draft->bundles));
    recipe_writer_encode(&draft->recipes, &data);
    buf_u64le(&data, hash64(data.data, data.len, 0));
    return buf_ok(&data, err) && delete_summary(db, cell, err) &&
           db_run(db, err, "INSERT INTO summary VALUES (NULL, ?, ?, ?, ?, ?)", DB_INT(cell->service),
                  DB_INT(cell->start_ms), DB_INT(cell_end_ms(cell)), DB_INT(draft->reach_ms),
                  DB_BLOB(buf_bytes(&data)));
}

bool summary_drop(struct db *db, unsigned level, int64_t service, int64_t time_ms, struct err *err) {
    for (; level < ROLLUP_LEVELS; level++)
        if (!delete_summary(db, &(struct cell){service, rollup_cell_start(level, time_ms), level}, err))
            return false;
    return true;
}
