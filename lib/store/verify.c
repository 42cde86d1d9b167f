#include "lib/store/entries.h"
#include "lib/store/rollup.h"
#include "lib/store/summary.h"

#include <inttypes.h>

struct audit {
    struct db *db;
    store_problem_fn *report;
    void *context;
};

/* Reports damage and carries on; any other failure stays one. */
static bool tolerate(const struct audit *audit, bool ok, const char *what, int64_t id, struct err *err) {
    if (ok || err->cause != ERR_DAMAGED)
        return ok;
    if (what)
        err_fill_prefix(err, "%s %" PRId64, what, id);
    audit->report(audit->context, err->msg);
    return true;
}

/* Each row of the statement is a problem. */
static bool report_rows(const struct audit *audit, const char *sql, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(audit->db, err, sql);
    while (rows_next(&rows))
        if (strcmp(rows_text(&rows, 0), "ok") != 0)
            audit->report(audit->context, rows_text(&rows, 0));
    return rows_ok(&rows);
}

static bool check_tables(const struct audit *audit, struct err *err) {
    static const char *const checks[] = {
        "PRAGMA integrity_check",
        "SELECT format('%s %d refers to a missing %s', \"table\", rowid, parent) FROM pragma_foreign_key_check",
        "SELECT format('profile %d lacks its block', id) FROM profile"
        " WHERE (traits & 64 = 0 OR detail IN (0, 1, 3)) AND id NOT IN (SELECT id FROM block)",
        "SELECT format('profile %d lacks its baseline', id) FROM profile"
        " WHERE detail <= 1 AND base IS NOT NULL AND base NOT IN (SELECT id FROM block)",
        "SELECT format('series %d has a wrong count of profiles', id) FROM series"
        " LEFT JOIN (SELECT series AS id, count(*) AS found FROM profile GROUP BY series) USING (id)"
        " WHERE profiles IS NOT found",
        "SELECT format('catalog %d has a wrong count of profiles', id) FROM catalog"
        " LEFT JOIN (SELECT catalog AS id, count(*) AS found FROM profile GROUP BY catalog) USING (id)"
        " WHERE profiles != ifnull(found, 0)",
        "SELECT format('catalog %d has a wrong count of stacks', id) FROM catalog WHERE stacks !="
        " (SELECT count(*) FROM stack WHERE stack.id >= catalog.id << 32 AND stack.id < (catalog.id + 1) << 32)",
        "SELECT 'the count of series is wrong' FROM state WHERE series != (SELECT count(*) FROM series)",
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (!tolerate(audit, report_rows(audit, checks[i], err), NULL, 0, err))
            return false;
    return true;
}

/* Loads every stack, and hashes it again from what it is made of. `numbers` becomes those that exist. */
static bool check_stacks(struct db *db, int64_t catalog, struct key_set *numbers, struct err *err) {
    SCOPED(stack_table_deinit) struct stack_table table = {0};
    SCOPED(vec_scoped) VEC(uint32_t) list = {0};
    SCOPED(rows_end) struct rows rows = entries_rows(db, ENTRY_STACK, catalog, err);
    for (uint32_t id; rows_next(&rows);) {
        uint32_t number = (uint32_t)rows_int(&rows, 0);
        if (!vec_push(&list, number))
            return err_nomem(err);
        if (!key_set_add(numbers, number, &id, err))
            return false;
    }
    if (!rows_ok(&rows) || (!vec_reserve(&list, list.len + 1) && !err_nomem(err)) ||
        !entries_load(db, catalog, list.at, list.len, &table, list.at + list.len, err))
        return false;
    for (size_t i = 0; i < list.len; i++) {
        uint32_t locations[STACK_MAX_DEPTH];
        uint32_t id;
        struct stack stack = stack_table_stack(&table, list.at[list.len + i]);
        stack.locations = memcpy(locations, stack.locations, stack.depth * sizeof *locations);
        if (!stack_table_add_stack(&table, stack, &id, err))
            return false;
        if (id != i)
            return err_damaged(err, "stack %" PRIu32 " does not match its hash", list.at[i]);
    }
    return true;
}

static bool check_block(struct block *block, struct bytes data, const struct key_set *numbers, struct err *err) {
    if (!block_decode(block, data, FIELDS_STORED, err))
        return false;
    for (size_t row = 0; row < block->rows; row++)
        if (key_set_find(numbers, block->stacks.at[row]) == ID_NONE)
            return err_damaged(err, "stack %" PRIu32 " is missing", block->stacks.at[row]);
    return true;
}

static bool check_totals(const struct block *block, struct bytes stored, struct err *err) {
    struct totals totals;
    if (!totals_decode(stored, &totals, err))
        return false;
    FOR_EACH_FIELD (field, block->columns & FIELDS_TOTALED) {
        uint64_t total = 0;
        for (size_t row = 0; row < block->rows; row++)
            total = add_saturating(total, block->values[field].at[row]);
        if (total != totals.of[field])
            return err_damaged(err, "its %s do not add up to their total", field_name(field));
    }
    return true;
}

static bool check_terms(struct bytes stored, struct err *err) {
    struct term term = {0};
    for (struct cursor c = cursor_over(stored); cursor_left(&c);)
        if (!terms_decode_next(&c, &term, err))
            return false;
    return true;
}

static bool check_blocks(const struct audit *audit, int64_t catalog, const struct key_set *numbers, struct err *err) {
    SCOPED(block_deinit) struct block block = {0};
    SCOPED(rows_end) struct rows profiles =
        db_rows(audit->db, err, "SELECT id, data, totals, detail FROM profile JOIN block USING (id) WHERE catalog = ?",
                DB_INT(catalog));
    while (rows_next(&profiles)) {
        bool ok = db_go_on(audit->db, err) && check_block(&block, rows_blob(&profiles, 1), numbers, err) &&
                  (rows_int(&profiles, 3) == DETAIL_DIGEST || check_totals(&block, rows_blob(&profiles, 2), err));
        if (!tolerate(audit, ok, "profile", rows_int(&profiles, 0), err))
            return false;
    }
    if (!rows_ok(&profiles))
        return false;
    SCOPED(rows_end) struct rows rollups =
        db_rows(audit->db, err, "SELECT id, data, terms FROM rollup WHERE catalog = ?", DB_INT(catalog));
    while (rows_next(&rollups)) {
        bool ok = db_go_on(audit->db, err) && check_block(&block, rows_blob(&rollups, 1), numbers, err) &&
                  check_terms(rows_blob(&rollups, 2), err);
        if (!tolerate(audit, ok, "roll-up", rows_int(&rollups, 0), err))
            return false;
    }
    return rows_ok(&rollups);
}

static bool check_catalogs(const struct audit *audit, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(audit->db, err, "SELECT id FROM catalog");
    while (rows_next(&rows)) {
        SCOPED(key_set_deinit) struct key_set numbers = {0};
        int64_t catalog = rows_int(&rows, 0);
        if (!tolerate(audit, check_stacks(audit->db, catalog, &numbers, err), "catalog", catalog, err) ||
            !tolerate(audit, check_blocks(audit, catalog, &numbers, err), "catalog", catalog, err))
            return false;
    }
    return rows_ok(&rows);
}

static bool check_recipes(struct db *db, struct bytes stored, struct err *err) {
    for (struct cursor c = cursor_over(stored); cursor_left(&c);) {
        struct recipe recipe;
        if (!recipe_decode_next(&c, &recipe, err))
            return false;
        while (cursor_left(&recipe.addends)) {
            struct addend addend;
            int64_t found;
            if (!recipe_next_addend(&recipe, &addend, err) ||
                !db_int(db, &found, err, "SELECT 1 FROM rollup WHERE id = ? UNION ALL SELECT 1 FROM block WHERE id = ?",
                        DB_INT(addend.rollup), DB_INT(addend.profile)))
                return false;
            if (found == DB_NONE)
                return err_damaged(err, "it refers to a block that is missing");
        }
    }
    return true;
}

/* Each is made again from the summaries and profiles inside it, so all are sound if none differs. */
static bool check_summary(struct db *db, struct cell cell, int64_t end_ms, int64_t reach_ms, struct bytes data,
                          struct err *err) {
    SCOPED(summary_draft_deinit) struct summary_draft draft = {0};
    struct summary summary;
    bool is_time = cell.start_ms >= 0 && cell.start_ms <= TIME_MAX_MS;
    while (is_time && cell.level < ROLLUP_LEVELS && cell.start_ms + rollup_cell_ms(cell.level) != end_ms)
        cell.level++;
    if (!is_time || cell.level == ROLLUP_LEVELS)
        return err_damaged(err, "its time is no cell");
    if (!summary_decode(data, &summary, err) || !summary_draft_init(&draft, db, cell, err))
        return false;
    if (reach_ms != draft.reach_ms || !draft.bundles.len || summary.bundles.len != draft.bundles.len ||
        memcmp(summary.bundles.data, draft.bundles.data, draft.bundles.len) != 0)
        return err_damaged(err, "it does not match its profiles");
    return check_recipes(db, summary.recipes, err);
}

static bool check_summaries(const struct audit *audit, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(audit->db, err, "SELECT service, start_ms, end_ms, reach_ms, id, data FROM summary");
    while (rows_next(&rows)) {
        struct cell cell = {.service = rows_int(&rows, 0), .start_ms = rows_int(&rows, 1)};
        bool ok = check_summary(audit->db, cell, rows_int(&rows, 2), rows_int(&rows, 3), rows_blob(&rows, 5), err);
        if (!tolerate(audit, ok, "summary", rows_int(&rows, 4), err))
            return false;
    }
    return rows_ok(&rows);
}

bool store_verify(struct store *store, const atomic_bool *cancelled, store_problem_fn *report, void *context,
                  struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    struct audit audit = {.report = report, .context = context};
    if (!store_reader_open(store, cancelled, &reader, err))
        return tolerate(&audit, false, NULL, 0, err);
    audit.db = &reader->db;
    sqlite3_db_release_memory(audit.db->handle); /* so that pages come from the disk */
    return check_tables(&audit, err) && tolerate(&audit, check_catalogs(&audit, err), NULL, 0, err) &&
           tolerate(&audit, check_summaries(&audit, err), NULL, 0, err);
}
