#include "lib/select/processes.h"

#include "lib/select/elsewhere.h"
#include "lib/select/listed.h"
#include "lib/select/resolve.h"
#include "lib/store/db/entries.h"

#include <assert.h>

/* A process under its newest report. */
struct tallied {
    struct listed last;
    struct process_totals totals;
    struct history_outline outline;
    int64_t process;
};

struct process_tally {
    struct process_order order;
    struct key_set processes; /* numbered like the items, until those are sorted */
    VEC(struct tallied) items;
};

static void tally_deinit(struct process_tally *tally) {
    key_set_deinit(&tally->processes);
    vec_deinit(&tally->items);
}

static bool find_item(struct process_tally *tally, int64_t process, struct tallied **out, struct err *err) {
    uint32_t id;
    if (!key_set_add(&tally->processes, (uint64_t)process, &id, err))
        return false;
    if (id == tally->items.len && !vec_push(&tally->items, (struct tallied){.process = process}))
        return err_nomem(err);
    *out = &tally->items.at[id];
    return true;
}

static void offer_last(const struct process_tally *tally, struct tallied *item, const struct chunk *chunk,
                       struct report *report) {
    struct listed offered = listed_of(chunk, report);
    if (item->last.id && report_key_compare(&offered.key, &item->last.key) < 0)
        return;
    if (tally->order.by_total) {
        uint64_t total = chunk->kind.fields & FIELD_BIT(tally->order.total) ? report->totals[tally->order.total] : 0;
        offered.score =
            MIN(total, INT64_MAX) + (period_has(report->stands, tally->order.moment_ms) ? UINT64_C(1) << 63 : 0);
    }
    item->last = offered;
}

static bool tally_chunk(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct process_tally *tally = context;
    struct chunk_summary summary;
    struct tallied *item;
    struct report report;
    if (chunk->kind.flags & CHUNK_COARSE)
        return true;
    if (!scan_summarize(scan, chunk, &summary, err) ||
        (summary.reports && !find_item(tally, chunk->process, &item, err)))
        return false;
    if (!summary.reports)
        return true;
    struct process_totals *totals = &item->totals;
    totals->highest_inuse_bytes = MAX(totals->highest_inuse_bytes, summary.highest_inuse_bytes);
    totals->highest_resident_bytes = MAX(totals->highest_resident_bytes, summary.highest_resident_bytes);
    if (chunk->kind.flags & CHUNK_PEAK && !scan->filter.selection->profile_id)
        return true;
    totals->first_ms = totals->profiles ? MIN(totals->first_ms, summary.first_ms) : summary.first_ms;
    totals->last_ms = MAX(totals->last_ms, summary.last_ms);
    totals->profiles += summary.reports;
    totals->sources |= SOURCE_BIT(chunk->kind.source);
    if (chunk->kind.fields & FIELDS_HELD_BYTES) {
        struct history_outline *outline = &item->outline;
        outline->first_ms = outline->reports ? MIN(outline->first_ms, summary.first_ms) : summary.first_ms;
        outline->reports += summary.reports;
        outline->stood_ms += summary.stood_ms;
    }
    chunk_read_report(chunk, summary.newest, &report);
    offer_last(tally, item, chunk, &report);
    return true;
}

static bool tally_standing(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct tallied *item;
    struct report report;
    if (!scan_open(scan, chunk, err))
        return false;
    FOR_EACH_REPORT (report, chunk, scan->filter.range) {
        if (chunk->kind.flags & CHUNK_COARSE || !periods_meet(report.stands, scan->filter.range))
            continue;
        if (!find_item(context, chunk->process, &item, err))
            return false;
        offer_last(context, item, chunk, &report);
        item->totals = (struct process_totals){1,
                                               report.time_ms,
                                               report.time_ms,
                                               SOURCE_BIT(chunk->kind.source),
                                               report.totals[FIELD_INUSE_BYTES],
                                               report.totals[TOTAL_OF_MEMORY(MEMORY_RESIDENT)]};
    }
    return true;
}

static bool tally_standing_of(void *context, struct scan *scan, struct err *err) {
    const struct process_tally *tally = context;
    scan->filter.range = period_at(tally->order.moment_ms);
    return scan_chunks(scan, tally_standing, context, err);
}

/* Sorts the first `limit`, without the cost of sorting the others. */
static void sort_best(struct process_tally *tally, size_t limit) {
    size_t kept = 0, sorted = 0;
    for (size_t i = 0; i < tally->items.len; i++) {
        const struct tallied *item = &tally->items.at[i];
        if (item->totals.profiles && (!sorted || listed_compare(item, &tally->items.at[sorted - 1]) < 0))
            tally->items.at[kept++] = *item;
        if (limit && kept / 2 >= limit) {
            qsort(tally->items.at, kept, sizeof *item, listed_compare);
            kept = sorted = limit;
        }
    }
    sort_unless_sorted(tally->items.at, kept, sizeof *tally->items.at, listed_compare);
    tally->items.len = limit ? MIN(kept, limit) : kept;
}

bool store_list_processes(struct store_reader *reader, const struct selection *selection, struct process_order order,
                          process_row_fn *visit, void *context, struct err *err) {
    struct coverage coverage;
    if (!order.by_total || order.standing) {
        order.moment_ms = selection->moment_ms ? selection->moment_ms : selection->now_ms;
    } else if (!order.moment_ms) {
        if (!store_cover(reader, selection, &coverage, NULL, err))
            return false;
        order.moment_ms = coverage.moment_ms == TIME_NONE ? coverage.last_ms : coverage.moment_ms;
    }
    if (is_elsewhere(reader, selection))
        return reader->elsewhere->list_processes(reader->fleet, selection, &order, visit, context, err);
    SCOPED(tally_deinit) struct process_tally tally = {.order = order};
    SCOPED(row_room_deinit) struct row_room room = {0};
    if (!(order.standing ? scan_services(&reader->db, selection, tally_standing_of, &tally, err)
                         : scan_selection(&reader->db, selection, SCAN_PEAKS, tally_chunk, &tally, err)))
        return false;
    sort_best(&tally, order.limit);
    for (size_t i = 0; i < tally.items.len; i++) {
        if (!listed_read(&reader->db, &tally.items.at[i].last, &room, err))
            return false;
        room.row.totals = tally.items.at[i].totals;
        if (!visit(context, &room.row, err))
            return false;
    }
    return true;
}

static bool note_selected(void *selected, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct chunk_summary summary;
    if (!scan_summarize(scan, chunk, &summary, err))
        return false;
    *(bool *)selected |= summary.reports && !(chunk->kind.flags & CHUNK_COARSE);
    return true;
}

static bool count_dropping(void *context, struct scan *scan, struct err *err) {
    struct sender_counts *counts = context;
    SCOPED(rows_end) struct rows rows = db_rows(
        scan->db, err, "SELECT id, dropped FROM process INDEXED BY process_dropping WHERE dropped > 0 AND service = ?",
        DB_INT(scan->service.id));
    while (rows_next(&rows)) {
        bool selected = false;
        if (!scan_chunks_of_process(scan, rows_int(&rows, 0), note_selected, &selected, err))
            return false;
        counts->dropping += selected;
        counts->dropped = add_saturating(counts->dropped, selected ? (uint64_t)rows_int(&rows, 1) : 0);
    }
    return rows_ok(&rows);
}

bool store_count_senders(struct store_reader *reader, const struct selection *selection, struct sender_counts *out,
                         struct err *err) {
    if (is_elsewhere(reader, selection))
        return reader->elsewhere->count_senders(reader->fleet, selection, out, err);
    SCOPED(tally_deinit) struct process_tally tally = {0};
    struct coverage coverage;
    *out = (struct sender_counts){0};
    if (!store_cover(reader, selection, &coverage, NULL, err) ||
        (coverage.sources & SOURCE_BIT(SOURCE_MEMPROF_RAW) &&
         !scan_selection(&reader->db, selection, 0, tally_chunk, &tally, err)))
        return false;
    for (size_t i = 0; i < tally.items.len; i++)
        out->repeating +=
            tally.items.at[i].totals.profiles > 1 && tally.items.at[i].totals.sources == SOURCE_BIT(SOURCE_MEMPROF_RAW);
    return scan_services(&reader->db, selection, count_dropping, out, err);
}

struct history_visitor {
    size_t least;
    history_fn *visit;
    void *context;
};

static bool list_histories_of(void *context, struct scan *scan, struct err *err) {
    const struct history_visitor *visitor = context;
    SCOPED(tally_deinit) struct process_tally tally = {0};
    SCOPED(row_room_deinit) struct row_room room = {0};
    if (!scan_chunks(scan, tally_chunk, &tally, err))
        return false;
    for (const struct tallied *item = tally.items.at; item < vec_end(&tally.items); item++) {
        if (item->totals.profiles < MAX(visitor->least, 1))
            continue;
        if (!listed_read(scan->db, &item->last, &room, err))
            return false;
        room.row.totals = item->totals;
        struct selected_history history = {&room.row, scan, item->process, item->outline};
        if (!visitor->visit(visitor->context, &history, err))
            return false;
    }
    return true;
}

bool store_list_histories(struct store_reader *reader, const struct selection *selection, size_t least,
                          history_fn *visit, void *context, struct err *err) {
    assert(!is_elsewhere(reader, selection));
    return scan_services(&reader->db, selection, list_histories_of, &(struct history_visitor){least, visit, context},
                         err);
}

bool store_load_stacks(struct store_reader *reader, int64_t catalog, const uint32_t *numbers, size_t count,
                       struct stack_table *table, uint32_t *ids, struct err *err) {
    if (reader->elsewhere && reader->elsewhere->has_catalog(catalog))
        return reader->elsewhere->load_stacks(reader->fleet, catalog, numbers, count, table, ids, err);
    return entries_load(&reader->db, catalog, numbers, count, table, ids, err);
}
