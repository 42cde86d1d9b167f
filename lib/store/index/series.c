#include "lib/store/index/series.h"

/* So few series are quicker to test one by one than it is to read the other labels' postings. */
enum { FEW_SERIES = 256 };

void labels_encode(const struct label *labels, size_t count, struct buf *out) {
    for (size_t i = 0; i < count; i++) {
        buf_append(out, labels[i].key, strlen(labels[i].key) + 1);
        buf_append(out, labels[i].value, strlen(labels[i].value) + 1);
    }
}

bool series_read(struct db *db, int64_t series, struct series_labels *out, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(db, err, "SELECT labels FROM series WHERE id = ?", DB_INT(series));
    if (!rows_need(&rows, "series", series))
        return false;
    struct bytes stored = rows_blob(&rows, 0);
    out->stored.len = out->len = 0;
    buf_append(&out->stored, stored.data, stored.len);
    for (struct cursor c = cursor_over(buf_bytes(&out->stored)); cursor_left(&c); out->len++)
        if (out->len == LABELS_MAX || !stored_text_take(&c, &out->at[out->len].key) ||
            !stored_text_take(&c, &out->at[out->len].value))
            return err_damaged(err, "a set of labels cannot be decoded");
    return buf_ok(&out->stored, err);
}

static bool for_each_posting(struct db *db, const char *sql, int64_t service, int64_t series, struct err *err) {
    SCOPED(series_labels_deinit) struct series_labels labels = {0};
    if (!series_read(db, series, &labels, err))
        return false;
    for (size_t i = 0; i < labels.len; i++)
        if (!db_run(db, err, sql, DB_INT(service), DB_TEXT(labels.at[i].key), DB_TEXT(labels.at[i].value),
                    DB_INT(series)))
            return false;
    return true;
}

bool series_add_postings(struct db *db, int64_t service, int64_t series, struct err *err) {
    return for_each_posting(db, "INSERT INTO posting VALUES (?, ?, ?, ?)", service, series, err);
}

bool series_remove_unused(struct db *db, int64_t service, int64_t series, struct err *err) {
    int64_t unused;
    return db_int(db, &unused, err,
                  "SELECT 1 FROM series WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM chunk WHERE series = ?1)",
                  DB_INT(series)) &&
           (unused == DB_NONE ||
            (for_each_posting(db, "DELETE FROM posting WHERE service = ? AND key = ? AND value = ? AND series = ?",
                              service, series, err) &&
             db_run(db, err, "DELETE FROM series WHERE id = ?", DB_INT(series))));
}

void series_filter_deinit(struct series_filter *filter) {
    key_set_deinit(&filter->included);
    key_set_deinit(&filter->excluded);
}

static struct rows postings_of(struct db *db, int64_t service, const struct label_match *match, struct err *err) {
    return db_rows(db, err, "SELECT series FROM posting WHERE service = ? AND key = ? AND value = ?", DB_INT(service),
                   DB_TEXT(match->key), DB_TEXT(match->value));
}

bool series_filter_test(struct series_filter *filter, struct db *db, int64_t series, const char *service_name,
                        const struct selection *selection, struct err *err) {
    SCOPED(series_labels_deinit) struct series_labels labels = {0};
    bool matches;
    filter->listed = true;
    return series_read(db, series, &labels, err) &&
           selection_match_labels(selection, service_name, labels.at, labels.len, &matches, err) &&
           (!matches || key_set_add(&filter->included, (uint64_t)series, &(uint32_t){0}, err));
}

/* Lists the series if some equal value narrows them to a few, so that the cost does not follow the fleet's size. */
static bool match_few(struct series_filter *filter, struct db *db, int64_t service, const char *service_name,
                      const struct selection *selection, const struct label_match *match, struct err *err) {
    SCOPED(rows_end) struct rows rows = postings_of(db, service, match, err);
    int64_t few[FEW_SERIES];
    size_t count = 0;
    for (; rows_next(&rows); few[count++] = rows_int(&rows, 0))
        if (count == FEW_SERIES)
            return true;
    filter->listed = true;
    for (size_t i = 0; rows_ok(&rows) && i < count; i++)
        if (!series_filter_test(filter, db, few[i], service_name, selection, err))
            return false;
    return rows_ok(&rows);
}

/* Postings lead only to series that have the key. So they include those that match if the others do not, and else
 * exclude those that do not. */
static bool match_postings(struct series_filter *filter, struct db *db, int64_t service, const char *absent,
                           const struct label_match *match, struct err *err) {
    SCOPED(key_set_deinit) struct key_set included = {0};
    bool absent_matches, one_value = !match->pattern && strcmp(match->value, absent) != 0;
    if (!label_match_test(match, absent, &absent_matches, err))
        return false;
    SCOPED(rows_end) struct rows rows =
        one_value ? postings_of(db, service, match, err)
                  : db_rows(db, err, "SELECT series, value FROM posting WHERE service = ? AND key = ?", DB_INT(service),
                            DB_TEXT(match->key));
    while (rows_next(&rows)) {
        int64_t series = rows_int(&rows, 0);
        bool matches = !absent_matches;
        if (!series_filter_has(filter, series))
            continue;
        if ((!one_value && !label_match_test(match, rows_text(&rows, 1), &matches, err)) ||
            (matches != absent_matches &&
             !key_set_add(matches ? &included : &filter->excluded, (uint64_t)series, &(uint32_t){0}, err)))
            return false;
    }
    if (!absent_matches) {
        struct key_set wider = filter->included;
        filter->included = included;
        filter->listed = true;
        included = wider;
    }
    return rows_ok(&rows);
}

bool series_filter_match(struct series_filter *filter, struct db *db, int64_t service, const char *service_name,
                         const struct selection *selection, struct err *err) {
    const struct label_match *matches = selection->matches.at;
    for (size_t i = 0; i < selection->matches.len; i++) {
        if (matches[i].kind == MATCH_EQUAL &&
            strcmp(matches[i].value, label_value(service_name, NULL, 0, matches[i].key)) != 0 &&
            !match_few(filter, db, service, service_name, selection, &matches[i], err))
            return false;
        if (filter->listed)
            return true;
    }
    for (size_t i = 0; i < selection->matches.len; i++)
        if (!match_postings(filter, db, service, label_value(service_name, NULL, 0, matches[i].key), &matches[i], err))
            return false;
    return true;
}
