#include "lib/store/ingest/history.h"

#include "lib/store/index/series.h"

/* The indexed columns of a chunk. */
struct chunk_keys {
    int64_t first_ms, from_ms, until_ms, detail_ms;
};

/* A chunk, as it is stored and as it will be. */
struct slot {
    struct chunk chunk; /* without its bytes; its id is 0 if it is new */
    struct chunk_keys keys;
    bool loaded, dirty;
    struct period stale[SUM_KINDS];
};

void process_history_deinit(struct process_history *history) {
    for (size_t i = 0; i < history->owned.len; i++)
        free(history->owned.at[i]);
    vec_deinit(&history->owned);
    vec_deinit(&history->entries);
    vec_deinit(&history->slots);
}

static void *allocate(struct process_history *history, size_t count, size_t bytes_each) {
    void *memory = vec_reserve(&history->owned, 1) ? calloc(count, bytes_each) : NULL;
    if (memory)
        history->owned.at[history->owned.len++] = memory;
    return memory;
}

bool process_history_open(struct process_history *history, int64_t process, bool is_new, struct err *err) {
    struct process_state *p = &history->process;
    int64_t *const columns[] = {&p->by_time,     &p->anonymous,        &p->ending,     &p->marked_ms,
                                &p->disorder_ms, &p->removed_sequence, &p->removed_ms, &p->drop_ms};
    SCOPED(rows_end) struct rows rows =
        db_rows(&history->store->writer, err,
                "SELECT by_time, anonymous, ending, marked_ms, disorder_ms, removed_sequence, removed_ms, drop_ms"
                " FROM process WHERE id = ?",
                DB_INT(process));
    if (!rows_need(&rows, "process", process))
        return false;
    p->id = process;
    for (int i = 0; i < (int)COUNT_OF(columns); i++)
        *columns[i] = rows_int(&rows, i);
    history->stored = *p;
    history->listed_ms = is_new ? 0 : INT64_MAX;
    return true;
}

static struct slot *add_slot(struct process_history *history) {
    struct slot *slot = allocate(history, 1, sizeof *slot);
    return slot && vec_push(&history->slots, slot) ? slot : NULL;
}

/* A time from which on the nearest earlier report with each of the flags is sure to lie, or -1. */
static int64_t bound_before(const struct process_history *history, int64_t time_ms, unsigned flags) {
    int64_t bound_ms = time_ms;
    for (unsigned flag = 1; flag <= flags; flag <<= 1) {
        int64_t nearest_ms = flag & flags ? -1 : time_ms;
        for (size_t i = 0; i < history->slots.len; i++) {
            const struct chunk *chunk = &history->slots.at[i]->chunk;
            if (chunk->kind.flags & flag & flags && chunk->summary.first_ms < time_ms)
                nearest_ms = MAX(nearest_ms,
                                 chunk->summary.last_ms < time_ms ? chunk->summary.last_ms : chunk->summary.first_ms);
        }
        bound_ms = MIN(bound_ms, nearest_ms);
    }
    return bound_ms;
}

/* Likewise, a time before which the nearest from `time_ms` on is. */
static int64_t bound_after(const struct process_history *history, int64_t time_ms, unsigned flags) {
    int64_t bound_ms = time_ms;
    for (unsigned flag = 1; flag <= flags; flag <<= 1) {
        int64_t nearest_ms = flag & flags ? INT64_MAX : time_ms;
        for (size_t i = 0; i < history->slots.len; i++) {
            const struct chunk *chunk = &history->slots.at[i]->chunk;
            if (chunk->kind.flags & flag & flags && chunk->summary.last_ms >= time_ms)
                nearest_ms = MIN(nearest_ms, 1 + (chunk->summary.first_ms >= time_ms ? chunk->summary.first_ms
                                                                                     : chunk->summary.last_ms));
        }
        bound_ms = MAX(bound_ms, nearest_ms);
    }
    return bound_ms;
}

/* Reads summaries from the newest back, until they reach the neighbours before that time. */
static bool list_chunks(struct process_history *history, int64_t time_ms, unsigned neighbours, struct err *err) {
    if (history->listed_ms <= 0)
        return true;
    SCOPED(rows_end) struct rows rows =
        db_rows(&history->store->writer, err,
                CHUNK_COLUMNS ", first_ms, from_ms, until_ms, detail_ms FROM chunk INDEXED BY chunk_by_process"
                              " WHERE process = ? AND until_ms <= ? ORDER BY until_ms DESC",
                DB_INT(history->process.id), DB_INT(history->listed_ms));
    for (int64_t last_ms = INT64_MAX; rows_next(&rows);) {
        struct chunk_keys keys = {rows_int(&rows, 4), rows_int(&rows, 5), rows_int(&rows, 6), rows_int(&rows, 7)};
        if (keys.until_ms < last_ms && keys.until_ms <= time_ms &&
            keys.until_ms <= bound_before(history, time_ms, neighbours)) {
            history->listed_ms = keys.until_ms;
            return true;
        }
        struct slot *slot = add_slot(history);
        if (!slot)
            return err_nomem(err);
        slot->keys = keys;
        last_ms = keys.until_ms;
        if (!chunk_read(&rows, &slot->chunk, err))
            return false;
    }
    history->listed_ms = 0;
    return rows_ok(&rows);
}

static bool load_slot(struct process_history *history, struct slot *slot, struct err *err) {
    if (slot->loaded)
        return true;
    SCOPED(rows_end) struct rows rows =
        db_rows(&history->store->writer, err, CHUNK_COLUMNS ", data FROM chunk WHERE id = ?", DB_INT(slot->chunk.id));
    struct chunk chunk;
    if (!rows_need(&rows, "chunk", slot->chunk.id) || !chunk_read(&rows, &chunk, err) ||
        !chunk_attach(&chunk, rows_blob(&rows, 4), err))
        return false;
    size_t count = MIN(chunk.summary.reports, chunk.data.len + 1), offset = 0;
    struct history_entry *entries = allocate(history, count, sizeof *entries);
    if (!entries || !vec_reserve(&history->entries, count))
        return err_nomem(err);
    for (size_t i = count; i-- > 0;) {
        if (!chunk_next(&chunk, PERIOD_ALWAYS, &offset, &entries[i].report))
            return err_damaged(err, "a chunk lacks some of its reports");
        chunk_read_details(&chunk, &entries[i].report);
        entries[i].kind = chunk.kind;
        entries[i].slot = slot;
        history->entries.at[history->entries.len + i] = &entries[i];
    }
    history->entries.len += count;
    return slot->loaded = true;
}

bool process_history_load(struct process_history *history, struct period period, unsigned neighbours, struct err *err) {
    if (!list_chunks(history, period.from_ms, neighbours, err))
        return false;
    history->complete = (struct period){bound_before(history, period.from_ms, neighbours),
                                        bound_after(history, period.until_ms, neighbours)};
    for (size_t i = 0; i < history->slots.len; i++) {
        struct slot *slot = history->slots.at[i];
        struct period times = {slot->chunk.summary.first_ms, slot->chunk.summary.last_ms + 1};
        if (periods_meet(times, history->complete) && !load_slot(history, slot, err))
            return false;
    }
    return true;
}

static bool is_counted(const struct chunk_kind *kind) {
    return kind->series && !(kind->flags & CHUNK_PEAK);
}

bool process_history_add(struct process_history *history, const struct chunk_kind *kind, const struct report *report,
                         struct history_entry **out, struct err *err) {
    struct history_entry *entry = *out = allocate(history, 1, sizeof *entry);
    if (!entry || !vec_push(&history->entries, entry))
        return err_nomem(err);
    entry->kind = *kind;
    entry->report = *report;
    entry->added = true;
    history->service->profiles += is_counted(kind);
    return true;
}

static void make_stale(struct history_entry *entry, enum sum_kind kind, struct period stale) {
    if (!entry->slot)
        return;
    entry->slot->dirty = true;
    if (kind == SUM_TOTALS ? entry->kind.series : is_counted(&entry->kind) && entry->kind.fields & sum_fields(kind))
        entry->slot->stale[kind] = period_hull(entry->slot->stale[kind], stale);
}

void process_history_touch(struct history_entry *entry, enum sum_kind kind, struct period stale) {
    make_stale(entry, kind, stale);
    if (kind != SUM_FINAL)
        make_stale(entry, SUM_TOTALS, stale);
}

static void take_out(struct process_history *history, struct history_entry *entry, bool still_counts) {
    const struct report *report = &entry->report;
    make_stale(entry, SUM_COUNTED, period_at(report->time_ms));
    make_stale(entry, SUM_WEIGHTED, report->stands);
    make_stale(entry, SUM_INSTANT, period_at(report->time_ms));
    if (report->flags & REPORT_FINAL)
        make_stale(entry, SUM_FINAL, period_at(report->time_ms));
    if (!still_counts)
        make_stale(entry, SUM_TOTALS, report_extent(report));
    history->service->profiles -= is_counted(&entry->kind);
    entry->slot = NULL;
}

void process_history_move(struct process_history *history, struct history_entry *entry, struct chunk_kind kind) {
    take_out(history, entry, kind.series);
    entry->kind = kind;
    history->service->profiles += is_counted(&kind);
}

bool process_history_remove(struct process_history *history, struct history_entry *entry, struct err *err) {
    struct db *db = &history->store->writer;
    const struct report *report = &entry->report;
    take_out(history, entry, false);
    entry->removed = true;
    return (!(entry->kind.flags & CHUNK_DOWNSAMPLED) ||
            partials_remove_downsampled(db, &entry->kind, report->time_ms, err)) &&
           db_run(db, err, "DELETE FROM block WHERE id = ?", DB_INT(report->id)) &&
           db_run(db, err, "DELETE FROM profile WHERE id = ?", DB_INT(report->id)) &&
           db_run(db, err, "UPDATE catalog SET removed = removed + 1 WHERE id = ?", DB_INT(entry->kind.catalog));
}

/* The chunk of that kind that starts last before that time, or else the first. */
static struct slot *nearest_slot(const struct process_history *history, const struct chunk_kind *kind, int64_t time_ms,
                                 const struct slot *other_than) {
    struct slot *nearest = NULL;
    for (size_t i = 0; i < history->slots.len; i++) {
        struct slot *slot = history->slots.at[i];
        int64_t first_ms = slot->chunk.summary.first_ms, held_ms = nearest ? nearest->chunk.summary.first_ms : 0;
        bool nearer = first_ms <= time_ms ? held_ms > time_ms || first_ms >= held_ms : first_ms < held_ms;
        if (slot != other_than && chunk_kind_equal(&slot->chunk.kind, kind) && (!nearest || nearer))
            nearest = slot;
    }
    return nearest;
}

static void join_slot(struct history_entry *entry, struct slot *slot) {
    struct chunk_summary *summary = &slot->chunk.summary;
    summary->first_ms = summary->reports++ ? MIN(summary->first_ms, entry->report.time_ms) : entry->report.time_ms;
    summary->last_ms = MAX(summary->last_ms, entry->report.time_ms);
    entry->slot = slot;
    slot->dirty = true;
}

/* Moves a full head's reports into the chunk before it. *head becomes NULL if that has no room. */
static bool empty_head(struct process_history *history, struct slot **head, struct err *err) {
    struct slot *full = *head;
    struct chunk_summary *summary = &full->chunk.summary;
    if (!list_chunks(history, 0, 0, err))
        return false;
    struct slot *before = nearest_slot(history, &full->chunk.kind, summary->first_ms, full);
    if (!before || before->chunk.summary.first_ms > summary->first_ms ||
        before->chunk.summary.reports + summary->reports > CHUNK_REPORTS) {
        *head = NULL;
        return true;
    }
    if (!load_slot(history, before, err) || !load_slot(history, full, err))
        return false;
    for (size_t i = 0; i < history->entries.len; i++)
        if (history->entries.at[i]->slot == full)
            join_slot(history->entries.at[i], before);
    summary->reports = 0;
    return true;
}

static bool assign_chunk(struct process_history *history, struct history_entry *entry, struct err *err) {
    int64_t time_ms = entry->report.time_ms;
    struct slot *slot = nearest_slot(history, &entry->kind, time_ms, NULL);
    if (!slot && !list_chunks(history, 0, 0, err))
        return false;
    slot = nearest_slot(history, &entry->kind, time_ms, NULL);
    if (slot && time_ms >= slot->chunk.summary.last_ms && slot->chunk.summary.reports >= CHUNK_HEAD_REPORTS &&
        !empty_head(history, &slot, err))
        return false;
    if (!slot) {
        if (!(slot = add_slot(history)))
            return err_nomem(err);
        *slot = (struct slot){.chunk.kind = entry->kind, .loaded = true};
    }
    if (!load_slot(history, slot, err))
        return false;
    join_slot(entry, slot);
    if (entry->added)
        make_stale(entry, SUM_TOTALS, report_extent(&entry->report));
    return true;
}

static struct chunk_keys keys_of(const struct chunk *chunk, const struct report *const *reports, size_t count) {
    struct period hours = period_of_hours(chunk->extent);
    struct chunk_keys keys = {chunk->summary.first_ms, hours.from_ms, hours.until_ms, DB_NONE};
    bool has_detail = chunk->kind.series && !(chunk->kind.flags & CHUNK_COARSE);
    for (size_t i = 0; has_detail && i < count && reports[i]->time_ms < hours.from_ms + HOUR_MS; i++)
        keys.detail_ms = MAX(keys.detail_ms, time_ceil(report_extent(reports[i]).until_ms, HOUR_MS));
    return keys;
}

/* Into the slot's own row, or else a new one. */
static bool write_chunk(struct process_history *history, const struct slot *slot, bool own_row,
                        const struct report *const *reports, size_t count, struct err *err) {
    struct db *db = &history->store->writer;
    SCOPED(encoded_chunk_deinit) struct encoded_chunk encoded = {0};
    if (!chunk_encode(&slot->chunk.kind, reports, count, &encoded, err))
        return false;
    struct chunk_keys keys = keys_of(&encoded.chunk, reports, count);
    struct bytes summary = buf_bytes(&encoded.summary), data = buf_bytes(&encoded.data);
    for (size_t i = 0; i < count; i++)
        history->service->lookback_ms = MAX(history->service->lookback_ms, period_ms(report_extent(reports[i])));
    history->service->span_ms = MAX(history->service->span_ms, keys.until_ms - keys.from_ms);
    if (own_row && memcmp(&keys, &slot->keys, sizeof keys) == 0)
        return db_run(db, err, "UPDATE chunk SET summary = ?, data = ? WHERE id = ?", DB_BLOB(summary), DB_BLOB(data),
                      DB_INT(slot->chunk.id));
    return db_run(db, err, "REPLACE INTO chunk VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  DB_INT(own_row ? slot->chunk.id : DB_NONE), DB_INT(history->service->id), DB_INT(history->process.id),
                  DB_INT(slot->chunk.kind.series), DB_INT(keys.first_ms), DB_INT(keys.from_ms), DB_INT(keys.until_ms),
                  DB_INT(keys.detail_ms), DB_BLOB(summary), DB_BLOB(data));
}

static int compare_times(const void *left, const void *right) {
    return report_compare_times(*(const struct report *const *)left, *(const struct report *const *)right);
}

static bool write_slot(struct process_history *history, struct slot *slot, struct err *err) {
    SCOPED(vec_scoped) VEC(const struct report *) reports = {0};
    for (size_t i = 0; i < history->entries.len; i++)
        if (history->entries.at[i]->slot == slot && !vec_push(&reports, &history->entries.at[i]->report))
            return err_nomem(err);
    sort_unless_sorted((void *)reports.at, reports.len, sizeof *reports.at, compare_times);
    slot->chunk.summary.reports = reports.len;
    for (size_t at = 0, count; at < reports.len; at += count) {
        count = reports.len - at > CHUNK_REPORTS ? CHUNK_REPORTS / 2 : reports.len - at;
        if (!write_chunk(history, slot, slot->chunk.id && at == 0, reports.at + at, count, err))
            return false;
    }
    return partials_invalidate(history->store, history->service, slot->chunk.kind.series, history->process.id,
                               slot->stale, history->now_ms, err) &&
           (reports.len ||
            db_run(&history->store->writer, err, "DELETE FROM chunk WHERE id = ?", DB_INT(slot->chunk.id)));
}

static bool write_process(const struct process_history *history, struct err *err) {
    const struct process_state *p = &history->process;
    return memcmp(p, &history->stored, sizeof *p) == 0 ||
           db_run(&history->store->writer, err,
                  "UPDATE process SET by_time = ?, anonymous = ?, ending = ?, marked_ms = ?, disorder_ms = ?,"
                  " removed_sequence = ?, removed_ms = ?, drop_ms = ? WHERE id = ?",
                  DB_INT(p->by_time), DB_INT(p->anonymous), DB_INT(p->ending), DB_INT(p->marked_ms),
                  DB_INT(p->disorder_ms), DB_INT(p->removed_sequence), DB_INT(p->removed_ms), DB_INT(p->drop_ms),
                  DB_INT(p->id));
}

bool process_history_write(struct process_history *history, struct err *err) {
    struct db *db = &history->store->writer;
    bool emptied = !history->entries.len;
    for (size_t i = 0; i < history->entries.len; i++) {
        struct history_entry *entry = history->entries.at[i];
        if (!entry->slot && !entry->removed && !assign_chunk(history, entry, err))
            return false;
    }
    for (size_t i = 0; i < history->slots.len; i++)
        if (history->slots.at[i]->dirty && !write_slot(history, history->slots.at[i], err))
            return false;
    for (size_t i = 0; i < history->slots.len; i++) {
        const struct chunk *chunk = &history->slots.at[i]->chunk;
        emptied |= !chunk->summary.reports;
        if (!chunk->summary.reports && chunk->kind.series &&
            !series_remove_unused(db, history->service->id, chunk->kind.series, err))
            return false;
    }
    return write_process(history, err) &&
           (!emptied || db_run(db, err,
                               "DELETE FROM process WHERE id = ?1 AND (drop_ms IS NULL OR marked_ms IS NULL)"
                               " AND NOT EXISTS (SELECT 1 FROM chunk WHERE process = ?1)",
                               DB_INT(history->process.id)));
}
