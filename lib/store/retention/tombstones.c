#include "lib/store/retention/tombstones.h"

#include "lib/store/index/deletions.h"
#include "lib/store/ingest/links.h"

enum {
    MOST_LISTED = 1 << 18,
    LOG_BYTES_PER_REPORT = 32 << 10, /* a page of each table and index that has it */
    STACKS_PER_REPORT = 4096,        /* a block of so many costs as much again */
};

struct tombstone_writing {
    struct store *store;
    const tombstone_list *list;
    bool expires;
};

static bool write_tombstones(struct db *db, void *context, struct err *err) {
    const struct tombstone_writing *writing = context;
    for (const struct new_tombstone *it = writing->list->at; it < vec_end(writing->list); it++) {
        SCOPED(buf_deinit) struct buf stored = {0};
        struct service service;
        selection_encode(&it->selection, &stored);
        if (!buf_ok(&stored, err) || !service_read(db, it->service, &service, err))
            return false;
        service_revise(writing->store, &service);
        if (!service_write(db, &service, err) ||
            (!writing->expires && !deletions_add(db, service.name, &it->selection, it->times, err)) ||
            !db_run(db, err, "INSERT INTO tombstone VALUES (NULL, ?, ?, ?, ?)", DB_INT(it->service),
                    DB_BLOB(buf_bytes(&stored)), DB_INT(it->through), DB_INT(writing->expires)))
            return false;
    }
    return true;
}

bool tombstones_write(struct store *store, const tombstone_list *list, bool expires, struct err *err) {
    return !list->len || store_write(store, WRITE_REMOVES | (expires ? 0 : WRITE_DURABLE), write_tombstones,
                                     &(struct tombstone_writing){store, list, expires}, err);
}

/* Some reports of a process, as far as the tombstone hides them. Reports may move between chunks, but not in time. */
struct stretch {
    int64_t process;
    struct period times;
};

/* The tombstone in hand. */
struct purge {
    struct selection everything;
    struct scan scan; /* for its first tombstone */
    VEC(struct stretch) stretches;
    bool has_more; /* than are listed */
    size_t next;
};

void purge_abandon(struct store *store) {
    if (store->purge) {
        scan_deinit(&store->purge->scan);
        vec_deinit(&store->purge->stretches);
    }
    free(store->purge);
    store->purge = NULL;
}

static bool list_stretch(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct purge *purge = context;
    struct period times = {chunk->summary.first_ms, chunk->summary.last_ms + 1};
    int64_t through = purge->scan.tombstones.at[0]->through;
    bool hidden = chunk->summary.last_id <= through;
    struct report report;
    if (!periods_meet(times, scan->filter.range) || (purge->has_more = purge->stretches.len == MOST_LISTED))
        return !purge->has_more;
    if (!hidden && !scan_open(scan, chunk, err))
        return false;
    for (size_t offset = 0; !hidden && chunk_next(chunk, scan->filter.range, &offset, &report);)
        hidden = report.id <= through && period_has(scan->filter.range, report.time_ms);
    return !hidden ||
           vec_push(&purge->stretches, (struct stretch){chunk->process, period_overlap(times, scan->filter.range)}) ||
           err_nomem(err);
}

static bool begin(struct upkeep *upkeep, int64_t service, struct err *err) {
    struct db *db = &upkeep->reader->db;
    struct purge *purge = upkeep->store->purge = calloc(1, sizeof *purge);
    SCOPED(scan_deinit) struct scan hidden = {.peaks = true};
    if (!purge)
        return err_nomem(err);
    purge->everything = (struct selection)SELECTION_INIT;
    if (!scan_init(&purge->scan, db, service, &purge->everything, err) ||
        !(purge->scan.tombstones.len || err_damaged(err, "a tombstone has no service")) ||
        !scan_init(&hidden, db, service, &purge->scan.tombstones.at[0]->selection, err))
        return false;
    size_t tombstones = hidden.tombstones.len;
    hidden.tombstones.len = 0;
    bool ok = scan_chunks(&hidden, list_stretch, purge, err) || purge->has_more;
    hidden.tombstones.len = tombstones;
    return ok;
}

struct purge_step {
    struct upkeep *upkeep;
    struct purge *purge;
    size_t next, budget;
};

/* A deleted baseline is worth keeping only while its process may go on, and while there is room. */
static int64_t drop_ms_of(const struct purge_step *step, const struct tombstone *tombstone, struct period times) {
    int64_t now_ms = step->upkeep->trusted_ms;
    int64_t drop_ms = (tombstone->expires ? now_ms : MIN(times.until_ms, now_ms)) + BASELINE_WAITS_MS;
    return drop_ms > now_ms && !step->upkeep->store->short_of_room ? drop_ms : TIME_NONE;
}

/* Moves on to the next stretch unless the budget ends first. */
static bool purge_stretch(struct purge_step *step, struct service *service, struct err *err) {
    const struct stretch *stretch = &step->purge->stretches.at[step->next++];
    const struct tombstone *tombstone = step->purge->scan.tombstones.at[0];
    struct store *store = step->upkeep->store;
    SCOPED(process_history_deinit) struct process_history history = {
        .store = store, .service = service, .now_ms = step->upkeep->now_ms};
    int64_t exists;
    if (!db_int(&store->writer, &exists, err, "SELECT 1 FROM process WHERE id = ? AND service = ?",
                DB_INT(stretch->process), DB_INT(service->id)))
        return false;
    if (exists == DB_NONE)
        return true;
    if (!process_history_open(&history, stretch->process, false, err) || !links_load(&history, stretch->times, err))
        return false;
    step->budget -= MIN(step->budget - 1, history.entries.len / CHUNK_HEAD_REPORTS);
    for (size_t i = 0; i < history.entries.len; i++) {
        struct history_entry *entry = history.entries.at[i];
        if (!period_has(stretch->times, entry->report.time_ms) ||
            !tombstone_hides(tombstone, stretch->process, &entry->kind, &entry->report))
            continue;
        if (!step->budget) {
            step->next--;
            break;
        }
        step->budget -= MIN(step->budget, 1 + (entry->report.stacks / STACKS_PER_REPORT));
        if (!links_retire(&history, entry, err))
            return false;
    }
    history.process.drop_ms = drop_ms_of(step, tombstone, stretch->times);
    return links_prune(&history, stretch->times.until_ms, err) && process_history_write(&history, err);
}

static bool write_step(struct db *db, void *context, struct err *err) {
    struct purge_step *step = context;
    const struct purge *purge = step->purge;
    struct store *store = step->upkeep->store;
    struct service service;
    step->next = purge->next;
    step->budget = store_step_size(store, LOG_BYTES_PER_REPORT);
    if (!service_read(db, purge->scan.service.id, &service, err))
        return false;
    while (step->budget && step->next < purge->stretches.len)
        if (!purge_stretch(step, &service, err))
            return false;
    return service_write(db, &service, err) && store_note_time(store, step->upkeep->trusted_ms, err) &&
           (step->next < purge->stretches.len || purge->has_more ||
            (db_run(db, err, "DELETE FROM tombstone WHERE id = ?", DB_INT(purge->scan.tombstones.at[0]->id)) &&
             service_remove_unused(store, service.id, err)));
}

bool upkeep_purge(struct upkeep *upkeep, struct err *err) {
    struct store *store = upkeep->store;
    int64_t service = DB_NONE;
    if (!upkeep->purging)
        return true;
    bool ok = store->purge ||
              (db_int(&upkeep->reader->db, &service, err, "SELECT service FROM tombstone ORDER BY id LIMIT 1") &&
               begin(upkeep, service, err));
    struct purge_step step = {.upkeep = upkeep, .purge = store->purge};
    if (!step.purge)
        return false;
    ok = ok && upkeep_write(upkeep, WRITE_REMOVES, write_step, &step, err);
    if (!ok || (step.purge->next = step.next) == step.purge->stretches.len)
        purge_abandon(store);
    return ok;
}
