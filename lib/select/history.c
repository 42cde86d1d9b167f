#include "lib/select/history.h"

#include "lib/store/db/growth.h"
#include "lib/store/index/scan.h"

static bool has_points(const struct chunk *chunk) {
    return chunk->kind.fields & FIELDS_HELD_BYTES && !(chunk->kind.flags & CHUNK_COARSE);
}

static bool is_point(const struct report *report, struct period range) {
    return period_has(range, report->time_ms) && (!report->end || report->flags & REPORT_ENDED_LATER);
}

static int compare_points(const void *left, const void *right) {
    const struct history_point *a = left, *b = right;
    return a->time_ms != b->time_ms ? ORDER(a->time_ms, b->time_ms) : ORDER(a->id, b->id);
}

static bool list_points(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    history_points *points = context;
    struct report report;
    if (!has_points(chunk))
        return true;
    if (!scan_open(scan, chunk, err))
        return false;
    FOR_EACH_REPORT (report, chunk, scan->filter.range)
        if (is_point(&report, scan->filter.range) &&
            !vec_push(points, (struct history_point){report.id, report.time_ms, chunk->kind.catalog}))
            return err_nomem(err);
    return true;
}

bool history_list(const struct selected_history *history, history_points *out, struct err *err) {
    out->len = 0;
    if (!scan_chunks_of_process(history->scan, history->process, list_points, out, err))
        return false;
    sort_unless_sorted(out->at, out->len, sizeof *out->at, compare_points);
    return true;
}

struct point_search {
    struct period times; /* that a point may have */
    struct history_point newest;
};

static bool offer_point(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct point_search *search = context;
    struct report report;
    if (!has_points(chunk))
        return true;
    chunk_read_report(chunk, chunk->summary.newest, &report);
    if (!is_point(&report, search->times) && !scan_open(scan, chunk, err))
        return false;
    FOR_EACH_REPORT (report, chunk, scan->filter.range) {
        struct history_point point = {report.id, report.time_ms, chunk->kind.catalog};
        if (!is_point(&report, search->times))
            continue;
        if (compare_points(&point, &search->newest) > 0)
            search->newest = point;
        break;
    }
    return true;
}

/* As a rule it is the report that stands then, which the index finds at once. */
bool history_find(const struct selected_history *history, int64_t time_ms, struct history_point *out, struct err *err) {
    struct period *range = &history->scan->filter.range, whole = *range;
    struct point_search search = {.times = period_overlap(whole, (struct period){0, time_ms + 1})};
    const struct period tries[] = {period_at(time_ms), search.times};
    bool ok = true;
    for (size_t i = 0; ok && !search.newest.id && i < COUNT_OF(tries); i++) {
        *range = tries[i];
        ok = scan_chunks_of_process(history->scan, history->process, offer_point, &search, err);
    }
    *range = whole;
    *out = search.newest;
    return ok;
}

bool history_read_block(const struct selected_history *history, const struct history_point *point, field_set fields,
                        struct block *block, struct err *err) {
    return block_open_report(history->scan->db, point->id, fields, block, err) && block_read(block, SIZE_MAX, err);
}
