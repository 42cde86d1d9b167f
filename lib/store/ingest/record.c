#include "lib/store/ingest/record.h"

#include "lib/store/index/deletions.h"
#include "lib/store/index/scan.h"
#include "lib/store/ingest/links.h"

#include <inttypes.h>

/* SQLite's integers are signed. */
static int64_t storable(uint64_t number) {
    return (int64_t)MIN(number, (uint64_t)INT64_MAX);
}

/* A report that is expired or deleted may still be there, and must then make room for its new arrival. Leaves *id 0
 * unless it is a repeat. */
static bool find_repeat(struct store *store, struct service *service, struct bytes identity, int64_t now_ms,
                        int64_t *id, struct err *err) {
    struct db *db = &store->writer;
    SCOPED(process_history_deinit) struct process_history history = {
        .store = store, .service = service, .now_ms = now_ms};
    SCOPED(scan_deinit) struct scan scan = {0};
    SCOPED(rows_end) struct rows rows =
        db_rows(db, err, "SELECT id, process, time_ms FROM profile WHERE identity = ?", DB_BLOB(identity));
    const struct selection everything = SELECTION_INIT;
    *id = 0;
    if (!rows_next(&rows))
        return rows_ok(&rows);
    *id = rows_int(&rows, 0);
    int64_t process = rows_int(&rows, 1), time_ms = MIN(MAX(rows_int(&rows, 2), 0), TIME_MAX_MS);
    rows_end(&rows);
    if (!process_history_open(&history, process, false, err) ||
        !process_history_load(&history, period_at(time_ms), 0, err))
        return false;
    for (size_t i = 0; i < history.entries.len; i++) {
        struct history_entry *entry = history.entries.at[i];
        if (entry->report.id != *id)
            continue;
        if ((scan.only_series = entry->kind.series) && !scan_init(&scan, db, service->id, &everything, err))
            return false;
        if (entry->kind.series && !scan_hides(&scan, process, &entry->kind, &entry->report))
            return true;
        *id = 0;
        return links_forget(&history, entry, err) && process_history_write(&history, err) &&
               service_write(db, service, err);
    }
    return err_damaged(err, "profile %" PRId64 " is in no chunk", *id);
}

/* Counting is put off for as long as the new series alone cannot have reached the limit, and is rare at the limit. */
static bool has_room_for_series(struct store *store, uint64_t most, int64_t now_ms, bool *room, struct err *err) {
    enum { SERIES_PER_MS = 100 };
    bool is_recent = store->active_counted_ms && now_ms >= store->active_counted_ms &&
                     (uint64_t)(now_ms - store->active_counted_ms) < store->active_bound / SERIES_PER_MS;
    if (most && store->active_bound >= most && !is_recent) {
        if (!scan_count_active_series(&store->writer, now_ms, &store->active_bound, err))
            return false;
        store->active_counted_ms = now_ms;
    }
    *room = !most || store->active_bound < most;
    store->active_bound = add_saturating(store->active_bound, *room);
    return true;
}

static bool check_series(struct store *store, int64_t service, struct report_record *record, struct err *refusal,
                         struct err *err) {
    uint64_t most = store_limits_now(store).max_series;
    bool room = true;
    if (!db_int(&store->writer, &record->kind.series, err, "SELECT id FROM series WHERE service = ? AND labels = ?",
                DB_INT(service), DB_BLOB(record->labels)) ||
        (record->kind.series == DB_NONE && !has_room_for_series(store, most, record->arrived_ms, &room, err)))
        return false;
    if (!room) {
        record->outcome = RECORD_REFUSED;
        err_fill(refusal, ERR_LIMIT, ERR_NO_OFFSET,
                 "the store has its limit of %" PRIu64 " active series (max-series), and this service and set of labels"
                 " would be one more",
                 most);
    }
    return true;
}

/* Version 0.1.0 named a process by its file alone. One that goes on after the upgrade takes its new name. */
static bool find_process(struct db *db, int64_t service, const struct report_record *record, int64_t *id, bool *added,
                         struct err *err) {
    static const char find[] = "SELECT id FROM process WHERE service = ? AND name = ?";
    const struct envelope *envelope = record->envelope;
    const struct db_value *name = DB_VALUES(DB_INT(service), DB_TEXT(envelope->process));
    *added = false;
    if (!db_query_int(db, find, name, id, err))
        return false;
    if (*id != DB_NONE)
        return true;
    return (!envelope->inferred ||
            db_run(
                db, err,
                "UPDATE process SET name = ?, old_sequence = NULL WHERE service = ? AND name = ? AND old_sequence < ?",
                DB_TEXT(envelope->process), DB_INT(service), DB_TEXT(record->sent_process),
                DB_INT(storable(record->report.sequence)))) &&
           db_find_or_add(db, find, "INSERT INTO process (service, name) VALUES (?, ?)", name, id, added, err);
}

static bool write_facts(struct db *db, int64_t process, const struct envelope *envelope, struct err *err) {
#define FACTS "(host, command, pid, parent_pid, started_ms, dropped)"
#define NEW_FACTS                                                                                                      \
    "(iif(?2 = '', host, ?2), iif(?3 = x'', command, ?3), iif(?4, ?4, pid), iif(?5, ?5, parent_pid),"                  \
    " iif(?6, ?6, started_ms), max(dropped, ?7))"
    const struct process_facts *facts = &envelope->facts;
    return !(*facts->host || *facts->command || facts->pid || facts->started_ms || envelope->dropped) ||
           db_run(db, err, "UPDATE process SET " FACTS " = " NEW_FACTS " WHERE id = ?1 AND " FACTS " IS NOT " NEW_FACTS,
                  DB_INT(process), DB_TEXT(facts->host),
                  DB_BLOB({(const uint8_t *)facts->command, strlen(facts->command)}), DB_INT(facts->pid),
                  DB_INT(facts->parent_pid), DB_INT(facts->started_ms), DB_INT(storable(envelope->dropped)));
}

static bool add_report(struct process_history *history, struct report_record *record, struct bytes identity,
                       struct err *err) {
    struct db *db = &history->store->writer;
    const struct service *service = history->service;
    struct chunk_kind *kind = &record->kind;
    struct report *report = &record->report;
    if (kind->series == DB_NONE) {
        if (!db_run(db, err, "INSERT INTO series (service, labels) VALUES (?, ?)", DB_INT(service->id),
                    DB_BLOB(record->labels)) ||
            !series_add_postings(db, service->id, kind->series = sqlite3_last_insert_rowid(db->handle), err))
            return false;
    }
    report->id = service->revision;
    history->process.anonymous = record->anonymous;
    if (report->end && history->process.marked_ms == TIME_NONE)
        history->process.ending = report->end;
    return db_find_or_add(db, "SELECT id FROM catalog WHERE service = ? AND build = ?",
                          "INSERT INTO catalog (service, build) VALUES (?, ?)",
                          DB_VALUES(DB_INT(service->id), DB_BLOB({record->build.bytes, record->build.len})),
                          &kind->catalog, NULL, err) &&
           catalog_write(record->catalog, db, kind->catalog, err) &&
           db_run(db, err, "INSERT INTO profile VALUES (?, ?, ?, ?, ?)", DB_INT(report->id),
                  DB_INT(history->process.id), DB_INT(kind->catalog), DB_INT(report->time_ms), DB_BLOB(identity)) &&
           db_run(db, err, "INSERT INTO block VALUES (?, ?)", DB_INT(report->id), DB_BLOB(record->block)) &&
           links_insert(history, kind, report, err) &&
           (kind->flags & CHUNK_PEAK || partials_note_added(history->store, service, report, record->arrived_ms, err));
}

static bool add(struct store *store, struct service *service, struct report_record *record, struct bytes identity,
                struct err *err) {
    struct db *db = &store->writer;
    SCOPED(process_history_deinit) struct process_history history = {
        .store = store, .service = service, .now_ms = record->arrived_ms};
    int64_t process;
    bool added;
    if (!find_process(db, service->id, record, &process, &added, err) ||
        !write_facts(db, process, record->envelope, err) || !process_history_open(&history, process, added, err))
        return false;
    if (record->is_marker && record->report.time_ms <= history.process.marked_ms) {
        record->outcome = RECORD_REPEATED;
        return true;
    }
    service_revise(store, service);
    if (!(record->is_marker ? links_mark_end(&history, record->envelope->end, record->report.time_ms, err)
                            : add_report(&history, record, identity, err)))
        return false;
    int64_t was = history.stored.ending, is = history.process.ending;
    service->vanished += was < END_VANISHED && is >= END_VANISHED;
    service->out_of_memory += was != END_OUT_OF_MEMORY && is == END_OUT_OF_MEMORY;
    return process_history_write(&history, err) && service_write(db, service, err);
}

/* An end marker comes after the reports of its process, so it is needless if none of those is here. */
static bool was_deleted(struct db *db, const struct report_record *record, bool *deleted, struct err *err) {
    const struct envelope *envelope = record->envelope;
    int64_t found = DB_NONE;
    if (!record->is_marker)
        return deletions_cover(db, envelope, record->report.time_ms, deleted, err);
    bool ok = db_int(db, &found, err,
                     "SELECT 1 FROM process WHERE service = (SELECT id FROM service WHERE name = ?) AND name = ?",
                     DB_TEXT(envelope->service), DB_TEXT(envelope->process));
    *deleted = found == DB_NONE;
    return ok;
}

bool record_write(struct store *store, struct report_record *record, struct err *refusal, struct err *err) {
    struct db *db = &store->writer;
    uint64_t words[] = {htole64(record->identity.low), htole64(record->identity.high)};
    struct bytes identity = {(const uint8_t *)words, sizeof words};
    struct service service;
    int64_t id;
    bool deleted = false;
    record->report.id = 0;
    if (record->envelope->resent && !was_deleted(db, record, &deleted, err))
        return false;
    record->outcome = deleted ? RECORD_REPEATED : RECORD_STORED;
    if (deleted)
        return true;
    if (!db_int(db, &id, err, "SELECT id FROM service WHERE name = ?", DB_TEXT(record->envelope->service)) ||
        !service_read(db, id, &service, err) ||
        (!record->is_marker && !find_repeat(store, &service, identity, record->arrived_ms, &record->report.id, err)))
        return false;
    if (record->report.id)
        record->outcome = RECORD_REPEATED;
    else if (!record->is_marker && !check_series(store, service.id, record, refusal, err))
        return false;
    if (record->outcome != RECORD_STORED)
        return true;
    return (service.id ||
            (db_run(db, err, "INSERT INTO service (name) VALUES (?)", DB_TEXT(record->envelope->service)) &&
             service_read(db, sqlite3_last_insert_rowid(db->handle), &service, err))) &&
           add(store, &service, record, identity, err);
}
