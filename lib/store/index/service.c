#include "lib/store/index/service.h"

#include <stdio.h>

bool services_find(struct db *db, const struct selection *selection, service_ids *out, struct err *err) {
    const char *name = selection->service;
    const struct service_filter *filter = selection->services;
    SCOPED(rows_end) struct rows rows =
        name ? db_rows(db, err, "SELECT id, name FROM service WHERE name = ?", DB_TEXT(name))
             : db_rows(db, err, "SELECT id, name FROM service ORDER BY name");
    while (rows_next(&rows))
        if ((!filter || filter->admits(filter, rows_text(&rows, 1))) && !vec_push(out, rows_int(&rows, 0)))
            return err_nomem(err);
    return rows_ok(&rows);
}

bool service_read(struct db *db, int64_t id, struct service *out, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(
        db, err,
        "SELECT revision, lookback_ms, span_ms, coarse_until_ms, compacted_until_ms, delay_ms, profiles, vanished,"
        " out_of_memory, name FROM service WHERE id = ?",
        DB_INT(id));
    int64_t *const numbers[] = {&out->revision,        &out->lookback_ms,        &out->span_ms,
                                &out->coarse_until_ms, &out->compacted_until_ms, &out->delay_ms,
                                &out->profiles,        &out->vanished,           &out->out_of_memory};
    *out = (struct service){0};
    if (!rows_next(&rows))
        return rows_ok(&rows);
    out->id = id;
    for (int i = 0; i < (int)COUNT_OF(numbers); i++)
        *numbers[i] = MIN(MAX(rows_int(&rows, i), 0), 4 * TIME_MAX_MS); /* so that damage makes no sum overflow */
    snprintf(out->name, sizeof out->name, "%s", rows_text(&rows, COUNT_OF(numbers)));
    return true;
}

bool service_write(struct db *db, const struct service *service, struct err *err) {
    return db_run(
        db, err,
        "UPDATE service SET revision = ?, lookback_ms = ?, span_ms = ?, coarse_until_ms = ?, compacted_until_ms = ?,"
        " delay_ms = ?, profiles = ?, vanished = ?, out_of_memory = ? WHERE id = ?",
        DB_INT(service->revision), DB_INT(service->lookback_ms), DB_INT(service->span_ms),
        DB_INT(service->coarse_until_ms), DB_INT(service->compacted_until_ms), DB_INT(service->delay_ms),
        DB_INT(service->profiles), DB_INT(service->vanished), DB_INT(service->out_of_memory), DB_INT(service->id));
}

bool service_remove_unused(struct store *store, int64_t id, struct err *err) {
    struct db *db = &store->writer;
    return db_run(db, err,
                  "DELETE FROM service WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM process WHERE service = ?1)"
                  " AND NOT EXISTS (SELECT 1 FROM catalog WHERE service = ?1)"
                  " AND NOT EXISTS (SELECT 1 FROM tombstone WHERE service = ?1)",
                  DB_INT(id)) &&
           (!sqlite3_changes(db->handle) || db_run(db, err, "UPDATE state SET last_id = ?", DB_INT(store->last_id)));
}
