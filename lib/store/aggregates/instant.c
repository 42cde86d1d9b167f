#include "lib/store/aggregates/instant.h"

struct term term_of_instant(int64_t catalog, int64_t report) {
    struct chunk_kind kind = {.catalog = catalog, .fields = FIELDS_GAUGE};
    return (struct term){.group = term_group(SUM_INSTANT, &kind, false), .id = report, .weight = 1};
}

static bool add_standing(void *terms, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct report report;
    if (!(chunk->kind.fields & FIELDS_GAUGE))
        return true;
    if (!scan_open(scan, chunk, err))
        return false;
    FOR_EACH_REPORT (report, chunk, scan->filter.range)
        if (periods_meet(report.stands, scan->filter.range) &&
            !terms_add(terms, term_of_instant(chunk->kind.catalog, report.id), err))
            return false;
    return true;
}

bool plan_standing(struct scan *scan, term_list *terms, struct err *err) {
    return scan_chunks(scan, add_standing, terms, err);
}

void instant_members_encode(const struct term *terms, size_t count, struct buf *out) {
    for (size_t i = 0; i < count; i++)
        buf_varint(out, (uint64_t)(terms[i].id - (i ? terms[i - 1].id : 0)));
}

/* Appends what turns the instant into the sum of those terms. */
static bool add_difference(const struct term *terms, size_t count, struct bytes members, term_list *out,
                           struct err *err) {
    struct term member = {.group = terms[0].group, .weight = -1};
    size_t at = 0;
    for (struct coder c = coder_reading(members); coder_has_more(&c);) {
        int64_t step = (int64_t)code_number(&c, 0, (uint64_t)(TERM_PARTIAL - 1 - member.id));
        if (c.failed)
            return err_damaged(err, "a list of reports cannot be decoded");
        for (member.id += step; at < count && terms[at].id <= member.id; at++)
            if (!terms_add(out, terms[at], err))
                return false;
        if (!terms_add(out, member, err))
            return false;
    }
    for (; at < count; at++)
        if (!terms_add(out, terms[at], err))
            return false;
    return true;
}

static bool plan_catalog(struct db *db, const struct partial_scope *scope, const struct term *terms, size_t count,
                         term_list *out, struct err *err) {
    enum { MOST_BYTES_PER_TERM = 8 }; /* a list of members that is longer has too many others */
    struct partial_row of;
    size_t start = out->len;
    term_group_describe(terms[0].group, &of);
    SCOPED(rows_end) struct rows rows =
        db_rows(db, err,
                "SELECT id, members FROM partial WHERE hour_ms IS NULL AND scope = ? AND kind = ? AND catalog = ?"
                " AND length(members) <= ?",
                DB_TEXT(scope->s), DB_INT(SUM_INSTANT), DB_INT(of.catalog), DB_INT(count * MOST_BYTES_PER_TERM));
    if (rows_next(&rows)) {
        struct term instant = term_of_instant(of.catalog, rows_int(&rows, 0) | TERM_PARTIAL);
        if (!add_difference(terms, count, rows_blob(&rows, 1), out, err) || !terms_add(out, instant, err))
            return false;
        if (out->len - start < count)
            return true;
    }
    out->len = start;
    return rows_ok(&rows) && add_difference(terms, count, (struct bytes){0}, out, err);
}

bool plan_instant(struct db *db, int64_t service, term_list *terms, struct err *err) {
    SCOPED(vec_scoped) term_list planned = {0};
    struct partial_scope scope;
    scope_of_service(&scope, service);
    for (size_t at = 0, end = 0; at < terms->len; at = end) {
        while (end < terms->len && terms->at[end].group == terms->at[at].group)
            end++;
        if (!plan_catalog(db, &scope, terms->at + at, end - at, &planned, err))
            return false;
    }
    term_list given = *terms;
    *terms = planned;
    planned = given;
    return true;
}
