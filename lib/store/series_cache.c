#include "lib/store/series_cache.h"

void series_cache_deinit(struct series_cache *cache) {
    for (size_t i = 0; i < cache->series.len; i++)
        free(cache->series.at[i]);
    vec_deinit(&cache->series);
    key_set_deinit(&cache->ids);
}

static bool read_series(struct series_cache *cache, int64_t id, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(cache->db, err, "SELECT labels FROM series WHERE id = ?", DB_INT(id));
    struct label labels[LABELS_MAX];
    size_t count;
    if (!rows_need(&rows, "series", id))
        return false;
    struct bytes stored = rows_blob(&rows, 0);
    bool matches;
    if (!labels_decode(stored, labels, &count, err) ||
        !selection_match_labels(cache->selection, labels, count, &matches, err))
        return false;
    if (!matches)
        count = stored.len = 0;
    struct scanned_series *series = malloc(sizeof *series + (count * sizeof *labels) + stored.len);
    if (!series || !vec_push(&cache->series, series)) {
        free(series);
        return err_nomem(err);
    }
    *series = (struct scanned_series){id, (uint32_t)cache->series.len - 1, matches, count};
    stored.data = memcpy(series->labels + count, stored.data, stored.len);
    return labels_decode(stored, series->labels, &count, err);
}

bool series_cache_find(struct series_cache *cache, int64_t id, const struct scanned_series **out, struct err *err) {
    uint32_t number;
    if (!key_set_add(&cache->ids, (uint64_t)id, &number, err) ||
        (number == cache->series.len && !read_series(cache, id, err)))
        return false;
    *out = cache->series.at[number];
    return true;
}
