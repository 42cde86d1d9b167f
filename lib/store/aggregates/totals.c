#include "lib/store/aggregates/totals.h"

bool totals_decode(struct timeline *timeline, uint32_t group, struct period window, struct bytes data,
                   struct err *err) {
    size_t len = data.len - sizeof(uint64_t);
    if (data.len < sizeof(uint64_t) || hash64(data.data, len, 0) != load_u64le(data.data + len))
        return err_damaged(err, "stored totals do not match their checksum");
    struct coder c = coder_reading((struct bytes){data.data, len});
    return timeline_add_encoded(timeline, &c, &group, 1, window, err) &&
           (coder_end(&c, err) || err_damaged(err, "stored totals cannot be decoded"));
}

/* Adds the earliest and longest one that fits into *left, and moves its start past that. It empties it if none does. */
static bool add_next_stored(struct timeline *timeline, uint32_t group, struct scan *scan,
                            const struct partial_scope *scope, struct period *left, period_list *covered,
                            struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(scan->db, err,
                "SELECT from_ms, until_ms, data FROM partial WHERE hour_ms IS NULL AND scope = ?1 AND kind = ?2"
                " AND from_ms >= ?3 AND from_ms < ?4 AND until_ms <= ?4 AND until_ms > from_ms"
                " AND from_ms / ?5 = (until_ms - 1) / ?5 ORDER BY from_ms, until_ms DESC",
                DB_TEXT(scope->s), DB_INT(SUM_TOTALS), DB_INT(left->from_ms), DB_INT(left->until_ms),
                DB_INT(timeline->step_ms));
    while (rows_next(&rows)) {
        struct period window = {rows_int(&rows, 0), rows_int(&rows, 1)};
        if (scan_may_hide(scan, window))
            continue;
        left->from_ms = window.until_ms;
        return totals_decode(timeline, group, window, rows_blob(&rows, 2), err) && periods_add(covered, window, err);
    }
    left->from_ms = left->until_ms;
    return rows_ok(&rows);
}

bool totals_add_stored(struct timeline *timeline, uint32_t group, struct scan *scan, const struct partial_scope *scope,
                       period_list *covered, struct err *err) {
    for (struct period left = scan->filter.range; period_ms(left);)
        if (!add_next_stored(timeline, group, scan, scope, &left, covered, err))
            return false;
    return true;
}

/* Takes the first stretch that is not covered out of *left. It is empty if there is none. */
static struct period take_gap(const period_list *covered, struct period *left) {
    const struct period *before = vec_floor(covered, (uint64_t)left->from_ms);
    const struct period *after = before ? before + 1 : covered->at;
    struct period gap = {before ? MAX(left->from_ms, before->until_ms) : left->from_ms,
                         after < vec_end(covered) ? MIN(left->until_ms, after->from_ms) : left->until_ms};
    left->from_ms = gap.until_ms;
    return gap;
}

bool totals_add_chunk(struct timeline *timeline, uint32_t group, struct scan *scan, struct chunk *chunk,
                      const period_list *covered, struct err *err) {
    struct period left = period_overlap(scan->filter.range, chunk->extent);
    struct report report;
    for (struct period gap; period_ms(gap = take_gap(covered, &left));) {
        if (!chunk_open(scan->db, chunk, gap, &scan->room, err))
            return false;
        FOR_EACH_REPORT (report, chunk, gap) {
            chunk_read_details(chunk, &report);
            if (!timeline_add_report(timeline, group, &chunk->kind, &report, gap, err))
                return false;
        }
    }
    return true;
}

struct one_group {
    struct timeline *timeline;
    uint32_t group;
    period_list covered;
};

static void one_group_deinit(struct one_group *one) {
    vec_deinit(&one->covered);
}

static bool add_to_group(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    const struct one_group *one = context;
    return totals_add_chunk(one->timeline, one->group, scan, chunk, &one->covered, err);
}

bool totals_add_scan(struct timeline *timeline, uint32_t group, struct scan *scan, const struct partial_scope *scope,
                     struct err *err) {
    SCOPED(one_group_deinit) struct one_group one = {.timeline = timeline, .group = group};
    struct period left = scan->filter.range;
    if (scope && !totals_add_stored(timeline, group, scan, scope, &one.covered, err))
        return false;
    scan->opens = !one.covered.len;
    return !period_ms(take_gap(&one.covered, &left)) || scan_chunks(scan, add_to_group, &one, err);
}

bool totals_compact(struct scan *scan, const struct partial_scope *scope, field_set fields, uint64_t reports,
                    struct buf *out, struct err *err) {
    struct period window = scan->filter.range;
    struct coder c = coder_writing(out);
    SCOPED(timeline_deinit) struct timeline timeline;
    timeline_init(&timeline, period_ms(window), fields, fields, NULL);
    scan->peaks = true;
    for (struct period slice = {0}; timeline_next_slice(&slice, window.from_ms, window.until_ms - 1, reports);) {
        scan->filter.range = period_overlap(window, slice);
        if (!totals_add_scan(&timeline, 0, scan, scope, err) || !timeline_sweep(&timeline, err))
            return false;
    }
    scan->filter.range = window;
    scan->peaks = scan->opens = false;
    if (!timeline.points.len)
        return true;
    timeline_encode(&timeline, &c);
    buf_u64le(out, hash64(buf_bytes(out).data, out->len, 0));
    return buf_ok(out, err);
}
