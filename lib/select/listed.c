#include "lib/select/listed.h"

#include <assert.h>
#include <inttypes.h>

struct listed listed_of(const struct chunk *chunk, struct report *report) {
    chunk_read_details(chunk, report);
    return (struct listed){.key = report_key(report), .id = report->id, .chunk = chunk->id};
}

int listed_compare(const void *left, const void *right) {
    const struct listed *a = left, *b = right;
    return a->score != b->score ? ORDER(b->score, a->score) : report_key_compare(&b->key, &a->key);
}

void row_room_deinit(struct row_room *room) {
    series_labels_deinit(&room->labels);
    buf_deinit(&room->names);
    buf_deinit(&room->data);
}

static bool read_names(struct db *db, int64_t process, int64_t report, struct row_room *room, struct err *err) {
    struct process_row *row = &room->row;
    const char **texts[] = {&row->last.service, &row->last.process, &row->facts.host, &row->facts.command};
    SCOPED(rows_end) struct rows rows =
        db_rows(db, err,
                "SELECT service.name, process.name, host, command, ifnull(pid, 0), ifnull(parent_pid, 0),"
                " ifnull(started_ms, 0), dropped, (SELECT length(data) FROM block WHERE id = ?)"
                " FROM process JOIN service ON service.id = service WHERE process.id = ?",
                DB_INT(report), DB_INT(process));
    int at = 0;
    if (!rows_need(&rows, "process", process))
        return false;
    for (room->names.len = 0; at < (int)COUNT_OF(texts); at++)
        buf_append(&room->names, rows_text(&rows, at), strlen(rows_text(&rows, at)) + 1);
    struct cursor c = cursor_over(buf_bytes(&room->names));
    for (size_t i = 0; !room->names.failed && i < COUNT_OF(texts); i++)
        stored_text_take(&c, texts[i]);
    row->facts.pid = (uint32_t)rows_int(&rows, at++);
    row->facts.parent_pid = (uint32_t)rows_int(&rows, at++);
    row->facts.started_ms = rows_int(&rows, at++);
    row->dropped = (uint64_t)rows_int(&rows, at++);
    row->last.stored_bytes = (uint64_t)MAX(rows_int(&rows, at), 0);
    return buf_ok(&room->names, err);
}

bool listed_read(struct db *db, const struct listed *listed, struct row_room *room, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(db, err, CHUNK_COLUMNS " FROM chunk WHERE id = ?", DB_INT(listed->chunk));
    struct period time = {(int64_t)listed->key.parts[0], (int64_t)listed->key.parts[0] + 1};
    struct chunk chunk;
    struct report report = {0};
    if (!db_go_on(db, err) || !rows_need(&rows, "chunk", listed->chunk) || !chunk_read(&rows, &chunk, err) ||
        !chunk_open(db, &chunk, time, &room->data, err) || !series_read(db, chunk.kind.series, &room->labels, err))
        return false;
    for (size_t offset = 0; report.id != listed->id;)
        if (!chunk_next(&chunk, time, &offset, &report))
            return err_damaged(err, "profile %" PRId64 " is not in its chunk", listed->id);
    chunk_read_details(&chunk, &report);
    room->row = (struct process_row){
        .last = {.id = report.id,
                 .labels = room->labels.at,
                 .label_count = room->labels.len,
                 .time_ms = report.time_ms,
                 .has_sequence = report.flags & REPORT_HAS_SEQUENCE,
                 .peak = chunk.kind.flags & CHUNK_PEAK,
                 .sequence = report.sequence,
                 .position = report.position,
                 .source = chunk.kind.source,
                 .end = report.end,
                 .stacks = report.stacks,
                 .dump_bytes = report.dump_bytes,
                 .fields = chunk.kind.fields},
        .stands_until_ms = report.stands.until_ms,
        .declares_interval = report.interval_ms > 0,
    };
    memcpy(room->row.last.totals, report.totals, sizeof report.totals);
    static_assert(sizeof room->row.last.sort_key == sizeof listed->score + sizeof listed->key,
                  "a sort key is a score and a report key");
    room->row.last.sort_key[0] = listed->score;
    memcpy(room->row.last.sort_key + 1, listed->key.parts, sizeof listed->key);
    return read_names(db, chunk.process, report.id, room, err);
}
