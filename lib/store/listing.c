#include "lib/store/listing.h"

#include "lib/store/scan.h"

#include <sys/stat.h>

bool store_list_services(struct store_reader *reader, const struct selection *selection, service_row_fn *visit,
                         void *context, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(&reader->db, err, "SELECT name, revision FROM service ORDER BY name");
    while (rows_next(&rows)) {
        struct service_row row = {.service = rows_text(&rows, 0), .revision = (uint64_t)rows_int(&rows, 1)};
        struct selection narrowed = *selection;
        narrowed.service = row.service;
        if (selection->service && strcmp(selection->service, row.service) != 0)
            continue;
        if (!store_cover(reader, &narrowed, &row.coverage, NULL, err) ||
            (row.coverage.profiles && !visit(context, &row, err)))
            return false;
    }
    return rows_ok(&rows);
}

struct label_tally {
    struct string_set pairs;    /* key, NUL, value */
    VEC(struct label_row) rows; /* numbered like the pairs */
};

static void label_tally_deinit(struct label_tally *tally) {
    string_set_deinit(&tally->pairs);
    vec_deinit(&tally->rows);
}

static bool tally_labels(void *context, const struct bundle *bundle, const struct scan_origin *origin,
                         struct err *err) {
    struct label_tally *tally = context;
    for (size_t i = 0; bundle->dumps && i < origin->series->label_count; i++) {
        struct bytes label = scanned_label_bytes(&origin->series->labels[i]);
        uint32_t id;
        if (!string_set_add(&tally->pairs, label.data, label.len, &id, err))
            return false;
        const char *pair = tally->pairs.items.at[id].text;
        if (id == tally->rows.len && !vec_push(&tally->rows, (struct label_row){pair, pair + strlen(pair) + 1, 0}))
            return err_nomem(err);
        tally->rows.at[id].profiles += bundle->dumps;
    }
    return true;
}

static int compare_labels(const void *left, const void *right) {
    const struct label_row *a = left;
    const struct label_row *b = right;
    int order = strcmp(a->key, b->key);
    return order ? order : strcmp(a->value, b->value);
}

bool store_list_labels(struct store_reader *reader, const struct selection *selection, label_row_fn *visit,
                       void *context, struct err *err) {
    SCOPED(label_tally_deinit) struct label_tally tally = {0};
    struct scan_visitor visitor = {.context = &tally, .step_ms = SCAN_ANY_STEP, .bundle = tally_labels};
    if (!scan_selection(&reader->db, selection, &visitor, NULL, err))
        return false;
    sort_unless_sorted(tally.rows.at, tally.rows.len, sizeof *tally.rows.at, compare_labels);
    for (size_t i = 0; i < tally.rows.len; i++)
        if (!visit(context, &tally.rows.at[i], err))
            return false;
    return true;
}

/* A profile, or a process under its newest one. */
struct listed {
    struct place place;
    int64_t profile, process;
    struct process_row row;
};

struct newest {
    uint64_t limit;
    struct key_set processes; /* numbered like the items, in a list of processes */
    VEC(struct listed) items;
};

static void newest_deinit(struct newest *newest) {
    key_set_deinit(&newest->processes);
    vec_deinit(&newest->items);
}

static int compare_newest_first(const void *left, const void *right) {
    return place_compare(&((const struct listed *)right)->place, &((const struct listed *)left)->place);
}

static void keep_newest(struct newest *newest) {
    sort_unless_sorted(newest->items.at, newest->items.len, sizeof *newest->items.at, compare_newest_first);
    if (newest->limit && newest->items.len > newest->limit)
        newest->items.len = newest->limit;
}

static bool is_listed(const struct report *report) {
    return report->selected && report->detail == DETAIL_FULL;
}

static bool tally_process(void *context, const struct report *report, struct err *err) {
    struct newest *newest = context;
    struct listed fresh = {.process = report->process, .row.first_ms = report->time_ms};
    uint32_t id;
    if (!is_listed(report))
        return true;
    if (!key_set_add(&newest->processes, (uint64_t)report->process, &id, err))
        return false;
    if (id == newest->items.len && !vec_push(&newest->items, fresh))
        return err_nomem(err);
    struct listed *item = &newest->items.at[id];
    item->row.profiles++;
    item->row.first_ms = MIN(item->row.first_ms, report->time_ms);
    item->row.sources |= SOURCE_BIT(report->source);
    if (place_compare(&report->place, &item->place) > 0) {
        item->place = report->place;
        item->row.last_ms = report->time_ms;
        item->row.last_profile_id = report->id;
        item->row.exited = report->traits & TRAIT_EXITING;
    }
    return true;
}

bool store_list_processes(struct store_reader *reader, const struct selection *selection, uint64_t limit,
                          process_row_fn *visit, void *context, struct err *err) {
    SCOPED(newest_deinit) struct newest newest = {.limit = limit};
    if (!scan_reports(&reader->db, selection, SCAN_WHOLE_ROWS, tally_process, &newest, err))
        return false;
    keep_newest(&newest);
    for (size_t i = 0; i < newest.items.len; i++) {
        struct listed *item = &newest.items.at[i];
        SCOPED(rows_end) struct rows rows =
            db_rows(&reader->db, err,
                    "SELECT service.name, process.name, dropped FROM process"
                    " JOIN service ON service.id = process.service WHERE process.id = ?",
                    DB_INT(item->process));
        if (!rows_need(&rows, "process", item->process))
            return false;
        item->row.service = rows_text(&rows, 0);
        item->row.process = rows_text(&rows, 1);
        item->row.dropped = (uint64_t)rows_int(&rows, 2);
        if (!visit(context, &item->row, err))
            return false;
    }
    return true;
}

static bool tally_profile(void *context, const struct report *report, struct err *err) {
    struct newest *newest = context;
    if (newest->limit && newest->items.len / 2 > newest->limit)
        keep_newest(newest);
    return !is_listed(report) ||
           vec_push(&newest->items, (struct listed){.place = report->place, .profile = report->id}) || err_nomem(err);
}

static bool visit_profile(struct db *db, int64_t id, profile_row_fn *visit, void *context, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(
        db, err,
        "SELECT service.name, process.name, labels, totals, time_ms, sequence, position, source, stacks, dump_bytes,"
        " length(data), fields FROM profile JOIN service ON service.id = profile.service"
        " JOIN process ON process.id = profile.process JOIN series ON series.id = profile.series"
        " JOIN block ON block.id = profile.id WHERE profile.id = ?",
        DB_INT(id));
    struct label labels[LABELS_MAX];
    struct totals totals;
    struct profile_row row = {.id = id, .labels = labels};
    int at = 0;
    if (!rows_need(&rows, "a part of profile", id))
        return false;
    row.service = rows_text(&rows, at++);
    row.process = rows_text(&rows, at++);
    struct bytes stored_labels = rows_blob(&rows, at++);
    struct bytes stored_totals = rows_blob(&rows, at++);
    if (!labels_decode(stored_labels, labels, &row.label_count, err) || !totals_decode(stored_totals, &totals, err))
        return false;
    memcpy(row.totals, totals.of, sizeof row.totals);
    row.time_ms = rows_int(&rows, at++);
    int64_t sequence = rows_int(&rows, at++);
    row.has_sequence = sequence != DB_NONE;
    row.sequence = row.has_sequence ? (uint64_t)sequence : 0;
    row.position = (uint64_t)rows_int(&rows, at++);
    row.source = (enum source)rows_int(&rows, at++);
    row.stacks = (uint64_t)rows_int(&rows, at++);
    row.dump_bytes = (uint64_t)rows_int(&rows, at++);
    row.stored_bytes = (uint64_t)rows_int(&rows, at++);
    row.fields = (field_set)rows_int(&rows, at) & FIELDS_STORED;
    return visit(context, &row, err);
}

bool store_list_profiles(struct store_reader *reader, const struct selection *selection, uint64_t limit,
                         profile_row_fn *visit, void *context, struct err *err) {
    SCOPED(newest_deinit) struct newest newest = {.limit = limit};
    if (!scan_reports(&reader->db, selection, SCAN_WHOLE_ROWS, tally_profile, &newest, err))
        return false;
    keep_newest(&newest);
    for (size_t i = 0; i < newest.items.len; i++)
        if (!visit_profile(&reader->db, newest.items.at[i].profile, visit, context, err))
            return false;
    return true;
}

bool store_list_modules(struct store_reader *reader, module_row_fn *visit, void *context, struct err *err) {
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

static uint64_t file_bytes(const char *path, const char *suffix) {
    char name[PATH_MAX + sizeof "-wal"];
    struct stat status;
    snprintf(name, sizeof name, "%s%s", path, suffix);
    return stat(name, &status) == 0 ? (uint64_t)status.st_size : 0;
}

bool store_count(struct store_reader *reader, struct store_totals *out, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(&reader->db, err,
                "SELECT (SELECT count(*) FROM service WHERE EXISTS (SELECT 1 FROM profile WHERE service = service.id"
                " AND detail != 4)), series, (SELECT count(*) FROM process),"
                " (SELECT ifnull(sum(profiles), 0) FROM catalog) - (SELECT count(*) FROM profile WHERE detail >= ?),"
                " (SELECT ifnull(sum(stacks), 0) FROM catalog), (SELECT count(*) FROM rollup) FROM state",
                DB_INT(DETAIL_DIGEST));
    if (!rows_need(&rows, "state", 1))
        return false;
    uint64_t *counts[] = {&out->services, &out->series, &out->processes, &out->profiles, &out->stacks, &out->rollups};
    for (int i = 0; i < (int)COUNT_OF(counts); i++)
        *counts[i] = (uint64_t)rows_int(&rows, i);
    out->disk_bytes = file_bytes(reader->store->path, "") + file_bytes(reader->store->path, "-wal");
    return true;
}
