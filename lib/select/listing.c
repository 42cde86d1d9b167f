#include "lib/select/listing.h"

#include "lib/select/elsewhere.h"
#include "lib/select/listed.h"
#include "lib/select/resolve.h"
#include "lib/store/db/entries.h"

#include <stdio.h>
#include <sys/stat.h>

bool store_list_services(struct store_reader *reader, const struct selection *selection, service_row_fn *visit,
                         void *context, struct err *err) {
    if (is_elsewhere(reader, selection))
        return reader->elsewhere->list_services(reader->fleet, selection, visit, context, err);
    SCOPED(resolution_deinit) struct resolution all = {0};
    if (!resolve(reader, selection, &all, err))
        return false;
    for (size_t i = 0; i < all.services.len; i++) {
        const struct service *service = &all.services.at[i]->service;
        struct service_row row = {service->name, .revision = (uint64_t)service->revision,
                                  .vanished = (uint64_t)service->vanished,
                                  .out_of_memory = (uint64_t)service->out_of_memory};
        struct selection own = *selection;
        own.service = service->name;
        if (all.services.at[i]->coverage.profiles &&
            (!store_cover(reader, &own, &row.coverage, NULL, err) || !visit(context, &row, err)))
            return false;
    }
    return true;
}

bool store_in_use(struct store_reader *reader, const struct selection *selection, uint64_t *out, bool *known,
                  struct err *err) {
    SCOPED(resolution_deinit) struct resolution all = {0};
    if (!is_elsewhere(reader, selection) && !resolve(reader, selection, &all, err))
        return false;
    *out = 0;
    *known = all.newest_suffice;
    for (size_t i = 0; *known && i < all.services.len; i++) {
        const struct resolved *one = all.services.at[i];
        for (const struct newest *it = one->newest.at; it < vec_end(&one->newest); it++)
            *out = add_saturating(*out, periods_meet(it->stands, all.moment) ? it->inuse_bytes : 0);
    }
    return true;
}

struct series_listing {
    series_row_fn *visit;
    void *context;
    struct key_set series; /* of one service, numbered like the rows */
    VEC(struct series_row) rows;
    struct series_labels labels;
};

static void series_listing_deinit(struct series_listing *listing) {
    key_set_deinit(&listing->series);
    vec_deinit(&listing->rows);
    series_labels_deinit(&listing->labels);
}

static bool tally_series(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct series_listing *listing = context;
    struct chunk_summary summary;
    uint32_t id;
    if (!scan_summarize(scan, chunk, &summary, err) ||
        !key_set_add(&listing->series, (uint64_t)chunk->kind.series, &id, err))
        return false;
    if (id == listing->rows.len && !vec_push(&listing->rows, (struct series_row){.service = scan->service.name}))
        return err_nomem(err);
    struct series_row *row = &listing->rows.at[id];
    row->profiles += summary.reports;
    row->fields |= chunk->kind.fields & (summary.reports ? ~0U : TOTALS_GAUGE);
    row->sources |= SOURCE_BIT(chunk->kind.source);
    return true;
}

static bool list_series_of(void *context, struct scan *scan, struct err *err) {
    SCOPED(series_listing_deinit) struct series_listing listing = *(struct series_listing *)context;
    if (!scan_chunks(scan, tally_series, &listing, err))
        return false;
    for (size_t i = 0; i < listing.rows.len; i++) {
        struct series_row *row = &listing.rows.at[i];
        if (!series_read(scan->db, (int64_t)listing.series.keys.at[i], &listing.labels, err))
            return false;
        row->labels = listing.labels.at;
        row->label_count = listing.labels.len;
        if (row->fields && !listing.visit(listing.context, row, err))
            return false;
    }
    return true;
}

bool store_list_series(struct store_reader *reader, const struct selection *selection, series_row_fn *visit,
                       void *context, struct err *err) {
    if (is_elsewhere(reader, selection))
        return reader->elsewhere->list_series(reader->fleet, selection, visit, context, err);
    return scan_services(&reader->db, selection, list_series_of,
                         &(struct series_listing){.visit = visit, .context = context}, err);
}

struct label_tally {
    struct string_set pairs;    /* key, NUL, value */
    VEC(struct label_row) rows; /* numbered like the pairs */
};

static void label_tally_deinit(struct label_tally *tally) {
    string_set_deinit(&tally->pairs);
    vec_deinit(&tally->rows);
}

static bool tally_labels(void *context, const struct series_row *row, struct err *err) {
    struct label_tally *tally = context;
    for (size_t i = 0; row->profiles && i < row->label_count; i++) {
        struct bytes label = series_label_bytes(&row->labels[i]);
        uint32_t id;
        if (!string_set_add(&tally->pairs, label.data, label.len, &id, err))
            return false;
        const char *pair = tally->pairs.items.at[id].text;
        if (id == tally->rows.len && !vec_push(&tally->rows, (struct label_row){pair, pair + strlen(pair) + 1, 0}))
            return err_nomem(err);
        tally->rows.at[id].profiles += row->profiles;
    }
    return true;
}

static int compare_labels(const void *left, const void *right) {
    const struct label_row *a = left, *b = right;
    int order = strcmp(a->key, b->key);
    return order ? order : strcmp(a->value, b->value);
}

bool store_list_labels(struct store_reader *reader, const struct selection *selection, label_row_fn *visit,
                       void *context, struct err *err) {
    SCOPED(label_tally_deinit) struct label_tally tally = {0};
    if (!store_list_series(reader, selection, tally_labels, &tally, err))
        return false;
    sort_unless_sorted(tally.rows.at, tally.rows.len, sizeof *tally.rows.at, compare_labels);
    for (size_t i = 0; i < tally.rows.len; i++)
        if (!visit(context, &tally.rows.at[i], err))
            return false;
    return true;
}

/* The best reports so far, the best first once they are sorted. */
struct report_ranking {
    uint64_t limit;
    bool by_bytes;
    VEC(struct listed) items;
    struct listed worst; /* of a full list; else zeroed */
};

static void ranking_deinit(struct report_ranking *ranking) {
    vec_deinit(&ranking->items);
}

static void keep_best(struct report_ranking *ranking) {
    sort_unless_sorted(ranking->items.at, ranking->items.len, sizeof *ranking->items.at, listed_compare);
    if (ranking->limit && ranking->items.len >= ranking->limit) {
        ranking->items.len = ranking->limit;
        ranking->worst = ranking->items.at[ranking->limit - 1];
    }
}

static bool rank_reports(void *context, struct scan *scan, struct chunk *chunk, struct err *err) {
    struct report_ranking *ranking = context;
    struct report report;
    if (ranking->limit && ranking->items.len / 2 >= ranking->limit)
        keep_best(ranking);
    if (chunk->kind.flags & CHUNK_COARSE ||
        (ranking->by_bytes ? !(chunk->kind.fields & FIELD_BIT(FIELD_INUSE_BYTES)) ||
                                 chunk->summary.highest_inuse_bytes < ranking->worst.score
                           : (uint64_t)chunk->summary.last_ms < ranking->worst.key.parts[0]))
        return true;
    if (!scan_open(scan, chunk, err))
        return false;
    FOR_EACH_REPORT (report, chunk, scan->filter.range) {
        struct listed item = listed_of(chunk, &report);
        item.score = ranking->by_bytes ? report.totals[FIELD_INUSE_BYTES] : 0;
        if (period_has(scan->filter.range, report.time_ms) && listed_compare(&item, &ranking->worst) <= 0 &&
            !vec_push(&ranking->items, item))
            return err_nomem(err);
    }
    return true;
}

static bool list_ranked(struct db *db, const struct selection *selection, struct report_ranking start,
                        profile_row_fn *visit, void *context, struct err *err) {
    SCOPED(ranking_deinit) struct report_ranking ranking = start;
    SCOPED(row_room_deinit) struct row_room room = {0};
    if (!scan_selection(db, selection, ranking.by_bytes ? SCAN_PEAKS : 0, rank_reports, &ranking, err))
        return false;
    keep_best(&ranking);
    for (size_t i = 0; i < ranking.items.len; i++)
        if (!listed_read(db, &ranking.items.at[i], &room, err) || !visit(context, &room.row.last, err))
            return false;
    return true;
}

bool store_list_profiles(struct store_reader *reader, const struct selection *selection, uint64_t limit,
                         profile_row_fn *visit, void *context, struct err *err) {
    if (is_elsewhere(reader, selection))
        return reader->elsewhere->list_profiles(reader->fleet, selection, limit, false, visit, context, err);
    return list_ranked(&reader->db, selection, (struct report_ranking){.limit = limit}, visit, context, err);
}

bool store_find_peak(struct store_reader *reader, const struct selection *selection, profile_row_fn *visit,
                     void *context, struct err *err) {
    if (is_elsewhere(reader, selection))
        return reader->elsewhere->list_profiles(reader->fleet, selection, 1, true, visit, context, err);
    return list_ranked(&reader->db, selection, (struct report_ranking){.limit = 1, .by_bytes = true}, visit, context,
                       err);
}

bool store_list_modules(struct store_reader *reader, module_row_fn *visit, void *context, struct err *err) {
    if (is_elsewhere(reader, &(struct selection)SELECTION_INIT))
        return reader->elsewhere->list_modules(reader->fleet, visit, context, err);
    SCOPED(rows_end) struct rows rows =
        db_rows(&reader->db, err,
                "SELECT service.name, content, min(nullif(path, '')) FROM module"
                " JOIN catalog ON catalog.id = module.id >> 32"
                " JOIN service ON service.id = catalog.service GROUP BY service.name, hash");
    while (rows_next(&rows)) {
        struct bytes build_id = rows_blob(&rows, 1);
        struct module_row row = {rows_text(&rows, 0), build_id_of(build_id.data, build_id.len), rows_text(&rows, 2)};
        if (!visit(context, &row, err))
            return false;
    }
    return rows_ok(&rows);
}

bool store_list_builds(struct store_reader *reader, const struct selection *selection, build_fn *visit, void *context,
                       struct err *err) {
    if (is_elsewhere(reader, selection))
        return reader->elsewhere->list_builds(reader->fleet, selection, visit, context, err);
    SCOPED(rows_end) struct rows rows =
        db_rows(&reader->db, err,
                "SELECT content, first_ms, content = build FROM service CROSS JOIN catalog ON service = service.id"
                " CROSS JOIN module ON module.id >= catalog.id << 32 AND module.id < (catalog.id + 1) << 32"
                " WHERE (?1 = '' OR name = ?1) AND content != x'' AND first_ms IS NOT NULL",
                DB_TEXT(selection->service));
    while (rows_next(&rows)) {
        struct bytes stored = rows_blob(&rows, 0);
        struct build_id id = build_id_of(stored.data, stored.len);
        if (!visit(context, &id, rows_int(&rows, 1), rows_int(&rows, 2), err))
            return false;
    }
    return rows_ok(&rows);
}

static uint64_t file_bytes(const char *path, const char *suffix) {
    char name[PATH_MAX + sizeof "-wal"];
    struct stat status;
    snprintf(name, sizeof name, "%s%s", path, suffix);
    return stat(name, &status) == 0 ? (uint64_t)status.st_size : 0;
}

/* The tables still count what a tombstone hides. */
static bool count_visible(struct store_reader *reader, struct store_totals *out, struct err *err) {
    SCOPED(resolution_deinit) struct resolution all = {0};
    if (!resolve(reader, &(struct selection)SELECTION_INIT, &all, err))
        return false;
    out->profiles = all.coverage.profiles;
    out->services = 0;
    for (size_t i = 0; i < all.services.len; i++)
        out->services += all.services.at[i]->coverage.profiles > 0;
    return true;
}

bool store_count(struct store_reader *reader, int64_t now_ms, struct store_totals *out, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(&reader->db, err,
                "SELECT (SELECT count(*) FROM service WHERE profiles > 0), (SELECT count(*) FROM series),"
                " (SELECT count(*) FROM process), (SELECT ifnull(sum(profiles), 0) FROM service),"
                " (SELECT ifnull(sum(stacks), 0) FROM catalog), (SELECT count(*) FROM partial WHERE hour_ms IS NULL),"
                " EXISTS (SELECT 1 FROM tombstone)");
    if (!rows_need(&rows, "state", 1))
        return false;
    uint64_t *counts[] = {&out->services, &out->series, &out->processes, &out->profiles, &out->stacks, &out->partials};
    for (int i = 0; i < (int)COUNT_OF(counts); i++)
        *counts[i] = (uint64_t)rows_int(&rows, i);
    out->disk_bytes = file_bytes(reader->store->path, "") + file_bytes(reader->store->path, "-wal");
    return (!rows_int(&rows, COUNT_OF(counts)) || count_visible(reader, out, err)) &&
           scan_count_active_series(&reader->db, now_ms, &out->active_series, err);
}
