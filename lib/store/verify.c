#include "lib/store/aggregates/totals.h"
#include "lib/store/db/entries.h"
#include "lib/store/db/growth.h"
#include "lib/store/db/state.h"
#include "lib/store/index/series.h"
#include "lib/store/store.h"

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
        "SELECT format('block %d has no profile', id) FROM block WHERE id NOT IN (SELECT id FROM profile)",
        "SELECT format('chunk %d refers to a missing series', id) FROM chunk"
        " WHERE series != 0 AND series NOT IN (SELECT id FROM series)",
        "SELECT format('series %d has no chunk', id) FROM series WHERE id NOT IN (SELECT series FROM chunk)",
        "SELECT DISTINCT format('a label leads to the missing series %d', series) FROM posting"
        " WHERE series NOT IN (SELECT id FROM series)",
        "SELECT format('catalog %d has a wrong count of stacks', id) FROM catalog WHERE stacks !="
        " (SELECT count(*) FROM stack WHERE stack.id >= catalog.id << 32 AND stack.id < (catalog.id + 1) << 32)",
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
    if (!block_decode(block, data, FIELDS_ALL, err))
        return false;
    for (size_t row = 0; row < block->rows; row++)
        if (key_set_find(numbers, block->stacks.at[row]) == ID_NONE)
            return err_damaged(err, "stack %" PRIu32 " is missing", block->stacks.at[row]);
    return true;
}

/* Takes over rows of an id and a block. */
static bool check_blocks(const struct audit *audit, struct rows given, const char *what, const struct key_set *numbers,
                         struct err *err) {
    SCOPED(block_deinit) struct block block = {0};
    SCOPED(rows_end) struct rows rows = given;
    while (rows_next(&rows))
        if (!tolerate(audit, db_go_on(audit->db, err) && check_block(&block, rows_blob(&rows, 1), numbers, err), what,
                      rows_int(&rows, 0), err))
            return false;
    return rows_ok(&rows);
}

static bool check_catalog(const struct audit *audit, int64_t catalog, const struct key_set *numbers, struct err *err) {
    struct db *db = audit->db;
    return check_blocks(audit,
                        db_rows(db, err, "SELECT id, data FROM profile JOIN block USING (id) WHERE catalog = ?",
                                DB_INT(catalog)),
                        "profile", numbers, err) &&
           check_blocks(audit, db_rows(db, err, "SELECT id, data FROM partial WHERE catalog = ?", DB_INT(catalog)),
                        "partial", numbers, err);
}

static bool check_catalogs(const struct audit *audit, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(audit->db, err, "SELECT id FROM catalog");
    while (rows_next(&rows)) {
        SCOPED(key_set_deinit) struct key_set numbers = {0};
        int64_t catalog = rows_int(&rows, 0);
        if (!tolerate(audit, check_stacks(audit->db, catalog, &numbers, err), "catalog", catalog, err) ||
            !tolerate(audit, check_catalog(audit, catalog, &numbers, err), "catalog", catalog, err))
            return false;
    }
    return rows_ok(&rows);
}

static bool check_report(struct db *db, const struct chunk *chunk, const struct report *report, struct block *block,
                         struct err *err) {
    bool is_live = chunk->kind.series && !(chunk->kind.flags & CHUNK_DOWNSAMPLED);
    int64_t listed, has_base;
    if (!db_int(db, &listed, err, "SELECT 1 FROM profile WHERE id = ? AND process = ? AND catalog = ? AND time_ms = ?",
                DB_INT(report->id), DB_INT(chunk->process), DB_INT(chunk->kind.catalog), DB_INT(report->time_ms)) ||
        !db_int(db, &has_base, err, "SELECT 1 FROM block WHERE id = ?", DB_INT(report->base)))
        return false;
    if (listed == DB_NONE)
        return err_damaged(err, "its row is missing or wrong");
    if (is_live && report->base && has_base == DB_NONE)
        return err_damaged(err, "it lacks its baseline");
    if (report->flags & REPORT_BLOCKLESS && !is_live)
        return true;
    if (!block_open_report(db, report->id, FIELDS_SUMMED, block, err) || !block_read(block, SIZE_MAX, err))
        return false;
    FOR_EACH_FIELD (field, chunk->kind.fields & FIELDS_SUMMED)
        if (block_total(block, field) != report->totals[field])
            return err_damaged(err, "its %s do not add up to their total", field_name(field));
    return true;
}

static bool check_chunk(const struct audit *audit, const struct rows *rows, int64_t *reports, int64_t *profiles,
                        struct err *err) {
    SCOPED(block_deinit) struct block block = {0};
    struct chunk chunk;
    struct report report;
    if (!chunk_read(rows, &chunk, err) || !chunk_attach(&chunk, rows_blob(rows, 4), err))
        return false;
    struct period hours = period_of_hours(chunk.extent);
    if (rows_int(rows, 5) != hours.from_ms || rows_int(rows, 6) != hours.until_ms ||
        rows_int(rows, 7) < period_ms(hours))
        return err_damaged(err, "its times are not those of its reports");
    FOR_EACH_REPORT (report, &chunk, PERIOD_ALWAYS) {
        chunk_read_details(&chunk, &report);
        ++*reports;
        *profiles += chunk.kind.series && !(chunk.kind.flags & CHUNK_PEAK);
        if (!tolerate(audit, check_report(audit->db, &chunk, &report, &block, err), "profile", report.id, err))
            return false;
    }
    return true;
}

static bool check_chunks(const struct audit *audit, struct err *err) {
    int64_t reports = 0, profiles = 0, agree;
    SCOPED(rows_end) struct rows rows = db_rows(
        audit->db, err,
        CHUNK_COLUMNS ", data, from_ms, until_ms, (SELECT span_ms FROM service WHERE id = chunk.service) FROM chunk");
    while (rows_next(&rows))
        if (!tolerate(audit, check_chunk(audit, &rows, &reports, &profiles, err), "chunk", rows_int(&rows, 0), err))
            return false;
    return rows_ok(&rows) &&
           db_int(audit->db, &agree, err,
                  "SELECT (SELECT count(*) FROM profile) = ? AND (SELECT total(profiles) FROM service) = ?",
                  DB_INT(reports), DB_INT(profiles)) &&
           (agree || err_damaged(err, "the chunks have another number of profiles than is counted"));
}

static bool check_totals(const struct audit *audit, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(audit->db, err, "SELECT id, from_ms, until_ms, data FROM partial WHERE kind = ?", DB_INT(SUM_TOTALS));
    while (rows_next(&rows)) {
        struct period window = {rows_int(&rows, 1), rows_int(&rows, 2)};
        SCOPED(timeline_deinit) struct timeline timeline;
        timeline_init(&timeline, 1, 0, 0, NULL);
        if (!tolerate(audit, totals_decode(&timeline, 0, window, rows_blob(&rows, 3), err), "partial",
                      rows_int(&rows, 0), err))
            return false;
    }
    return rows_ok(&rows);
}

static bool check_postings(struct db *db, struct err *err) {
    SCOPED(series_labels_deinit) struct series_labels labels = {0};
    SCOPED(rows_end) struct rows rows = db_rows(db, err, "SELECT id, service FROM series");
    while (rows_next(&rows)) {
        int64_t series = rows_int(&rows, 0), found = 1;
        if (!series_read(db, series, &labels, err))
            return false;
        for (size_t i = 0; found != DB_NONE && i < labels.len; i++)
            if (!db_int(
                    db, &found, err, "SELECT 1 FROM posting WHERE service = ? AND key = ? AND value = ? AND series = ?",
                    DB_INT(rows_int(&rows, 1)), DB_TEXT(labels.at[i].key), DB_TEXT(labels.at[i].value), DB_INT(series)))
                return false;
        if (found == DB_NONE)
            return err_damaged(err, "the index of labels lacks series %" PRId64, series);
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
           tolerate(&audit, check_chunks(&audit, err), NULL, 0, err) &&
           tolerate(&audit, check_totals(&audit, err), NULL, 0, err) &&
           tolerate(&audit, check_postings(audit.db, err), NULL, 0, err);
}
