#include "lib/store/chain.h"

#include "lib/store/internal.h"
#include "lib/store/rollup.h"

#define SHORTEST_GAP_MS MINUTE_MS
#define LONE_REPORT_STANDS_MS (15 * MINUTE_MS)
/* How long the last report of a process that may still be running stays as a baseline once it is retired. */
#define BASELINE_WAITS_MS (7 * DAY_MS)

struct link {
    int64_t id; /* 0: there is none */
    int64_t service, series, process, time_ms, from_ms, end_ms, next_ms, interval_ms, base;
    unsigned traits;
    enum detail detail;
    enum source source;
    field_set fields;
    uint64_t progress;
    struct place place;
};

#define LINK_QUERY                                                                                                     \
    "SELECT id, service, series, process, time_ms, from_ms, end_ms, next_ms, interval_ms, ifnull(base, 0), traits, "   \
    "detail,"                                                                                                          \
    " source, fields, totals, rank, place FROM profile WHERE "

static bool read_link(struct rows rows, struct link *out, struct err *err) {
    struct totals totals;
    int at = 0;
    *out = (struct link){0};
    if (rows_next(&rows)) {
        int64_t *integers[] = {&out->id,      &out->service, &out->series,  &out->process,     &out->time_ms,
                               &out->from_ms, &out->end_ms,  &out->next_ms, &out->interval_ms, &out->base};
        for (; at < (int)COUNT_OF(integers); at++)
            *integers[at] = rows_int(&rows, at);
        out->traits = (unsigned)rows_int(&rows, at++);
        out->detail = (enum detail)rows_int(&rows, at++);
        out->source = (enum source)rows_int(&rows, at++);
        out->fields = (field_set)rows_int(&rows, at++);
        rows.failed = !totals_decode(rows_blob(&rows, at++), &totals, err);
        out->progress = rows.failed ? 0 : totals_progress(&totals, out->fields);
        out->place = place_read(&rows, at);
    }
    rows_end(&rows);
    return rows_ok(&rows);
}

static bool link_by_id(struct db *db, int64_t id, struct link *out, struct err *err) {
    return read_link(db_rows(db, err, LINK_QUERY "id = ?", DB_INT(id)), out, err);
}

enum direction { BEFORE, AFTER };

/* The nearest report with that trait. */
static bool neighbour(struct db *db, const struct link *link, enum direction direction, enum trait trait,
                      struct link *out, struct err *err) {
    static const char *const sql[] = {
        [BEFORE] = LINK_QUERY "process = ? AND (rank, place) < (?, ?) AND traits & ? ORDER BY rank DESC, place DESC",
        [AFTER] = LINK_QUERY "process = ? AND (rank, place) > (?, ?) AND traits & ? ORDER BY rank, place",
    };
    return read_link(db_rows(db, err, sql[direction], DB_INT(link->process), DB_INT(link->place.rank),
                             DB_BLOB({link->place.bytes, link->place.len}), DB_INT(trait)),
                     out, err);
}

static int64_t stands_for_ms(const struct link *link, const struct link *before) {
    if (link->traits & TRAIT_EXITING || !(link->fields & FIELDS_INUSE))
        return 0;
    if (link->interval_ms > 0)
        return 2 * link->interval_ms;
    return before->id ? 2 * MAX(link->time_ms - before->time_ms, SHORTEST_GAP_MS) : LONE_REPORT_STANDS_MS;
}

/* A digest cannot give time back, so a report that arrives under a folded one begins where that one ends. */
static int64_t stands_from_ms(const struct link *link, const struct link *before) {
    if (before->id && before->detail == DETAIL_FOLDED && before->end_ms > before->from_ms)
        return MAX(link->time_ms, before->end_ms);
    return before->from_ms > before->time_ms ? MAX(link->time_ms, before->from_ms) : link->time_ms;
}

/* Ending at the earliest of all later reports keeps a process from overlapping itself if its clock steps back. */
static bool set_standing(struct db *db, struct link *link, const struct link *before, const struct link *after,
                         int64_t now_ms, struct err *err) {
    struct link old = *link;
    link->next_ms = after->id ? time_sooner(after->time_ms, after->next_ms) : TIME_NONE;
    link->traits = (link->traits & ~(unsigned)(TRAIT_FOLLOWS | TRAIT_FOLLOWED)) | (before->id ? TRAIT_FOLLOWS : 0) |
                   (after->id ? TRAIT_FOLLOWED : 0);
    if (detail_is_live(link->detail)) {
        link->from_ms = stands_from_ms(link, before);
        link->end_ms = MAX(link->from_ms, time_sooner(link->time_ms + stands_for_ms(link, before), link->next_ms));
    }
    if (link->next_ms == old.next_ms && link->traits == old.traits && link->from_ms == old.from_ms &&
        link->end_ms == old.end_ms)
        return true;
    return db_run(db, err,
                  "UPDATE profile SET next_ms = ?1, traits = ?2, from_ms = ?3, end_ms = ?4,"
                  " drop_ms = iif(?1 IS NULL, drop_ms, NULL) WHERE id = ?5",
                  DB_INT(link->next_ms), DB_INT(link->traits), DB_INT(link->from_ms), DB_INT(link->end_ms),
                  DB_INT(link->id)) &&
           service_reach(db, link->service, link->end_ms - link->time_ms, err) &&
           rollup_ask(db, link->service, link->time_ms, now_ms, err);
}

/* Sets the standing of `link` and goes back from it: over `count` reports, and on for as long as anything changes. */
static bool set_standing_back(struct db *db, struct link link, size_t count, int64_t now_ms, struct err *err) {
    struct link after;
    struct link before;
    if (!neighbour(db, &link, AFTER, TRAIT_CHAINED, &after, err))
        return false;
    for (size_t done = 1; link.id; done++, after = link, link = before) {
        int64_t old_next_ms = link.next_ms;
        if (!neighbour(db, &link, BEFORE, TRAIT_CHAINED, &before, err) ||
            !set_standing(db, &link, &before, &after, now_ms, err))
            return false;
        if (done >= count && link.next_ms == old_next_ms)
            break;
    }
    return true;
}

/* Series need the totals of a difference, which is not the difference of the totals where a stack has fallen. */
static bool set_base(struct db *db, const struct link *link, int64_t base, int64_t now_ms, struct err *err) {
    SCOPED(block_deinit) struct block block = {0};
    SCOPED(block_deinit) struct block scratch = {0};
    struct totals counted = {0};
    struct totals_room room;
    if (base == link->base)
        return true;
    if (base && !report_read_counted(db, link->id, base, FIELDS_TOTALED & ~FIELDS_INUSE, &block, &scratch, err))
        return false;
    FOR_EACH_FIELD (field, block.columns)
        for (size_t row = 0; row < block.rows; row++)
            counted.of[field] = add_saturating(counted.of[field], block.values[field].at[row]);
    return db_run(db, err, "UPDATE profile SET base = nullif(?1, 0), counted = iif(?1, ?2, NULL) WHERE id = ?3",
                  DB_INT(base), DB_BLOB(totals_encode(&counted, &room)), DB_INT(link->id)) &&
           rollup_ask(db, link->service, link->time_ms, now_ms, err);
}

/* A report that is its own base counts nothing. That is for one whose growth is in a digest, or cannot be known. */
static bool find_base(struct db *db, const struct link *link, const struct link *before, int64_t now_ms,
                      struct err *err) {
    if (!link->id || !detail_is_live(link->detail) || link->base == link->id)
        return true;
    if (!before->id || link->progress < before->progress)
        return set_base(db, link, 0, now_ms, err);
    return set_base(db, link, before->traits & TRAIT_BLOCKLESS ? link->id : before->id, now_ms, err);
}

static bool set_retired(struct db *db, const struct link *link, bool keeps_block, int64_t drop_ms, struct err *err) {
    if (!keeps_block && !(link->traits & TRAIT_BLOCKLESS) &&
        (!db_run(db, err, "DELETE FROM block WHERE id = ?", DB_INT(link->id)) ||
         !db_run(db, err, "UPDATE profile SET traits = traits | ? WHERE id = ?", DB_INT(TRAIT_BLOCKLESS),
                 DB_INT(link->id))))
        return false;
    return db_run(db, err, "UPDATE profile SET drop_ms = ? WHERE id = ?", DB_INT(drop_ms), DB_INT(link->id));
}

/* Keeps of a retired report what the next one needs. If there is no next one, it waits for it until drop_ms. */
static bool prune(struct db *db, const struct link *link, int64_t drop_ms, struct err *err) {
    struct link after = {0};
    struct link next_counter = {0};
    if (!link->id || detail_is_live(link->detail))
        return true;
    bool counts = link->traits & TRAIT_CUMULATIVE;
    if ((link->traits & TRAIT_CHAINED && !neighbour(db, link, AFTER, TRAIT_CHAINED, &after, err)) ||
        (counts && !neighbour(db, link, AFTER, TRAIT_CUMULATIVE, &next_counter, err)))
        return false;
    bool waits = drop_ms != TIME_NONE && link->traits & TRAIT_CHAINED && !(counts ? next_counter.id : after.id) &&
                 !(link->traits & (TRAIT_EXITING | TRAIT_ANONYMOUS));
    /* The compiler gets the last totals that a selection by labels can have. */
    bool for_compiler = link->detail == DETAIL_FOLDED && link->source == SOURCE_MEMPROF_AGENT &&
                        (next_counter.series != link->series || next_counter.detail == DETAIL_EXPIRED);
    bool keeps_block = counts && (waits || for_compiler || (next_counter.id && detail_is_live(next_counter.detail)));
    if (link->detail == DETAIL_FOLDED || keeps_block || waits || (after.id && detail_is_live(after.detail)))
        return set_retired(db, link, keeps_block, waits ? drop_ms : TIME_NONE, err);
    return db_run(db, err, "DELETE FROM profile WHERE id = ?", DB_INT(link->id));
}

bool chain_retire(struct db *db, int64_t profile, enum detail detail, int64_t now_ms, struct err *err) {
    struct link link;
    struct link before;
    int64_t drop_ms = now_ms + BASELINE_WAITS_MS;
    if (!db_run(db, err, "UPDATE profile SET detail = ? WHERE id = ?", DB_INT(detail), DB_INT(profile)) ||
        !link_by_id(db, profile, &link, err))
        return false;
    static const enum trait needs[] = {TRAIT_CHAINED, TRAIT_CUMULATIVE};
    for (size_t i = 0; i < COUNT_OF(needs); i++)
        if (link.traits & needs[i] &&
            (!neighbour(db, &link, BEFORE, needs[i], &before, err) || !prune(db, &before, drop_ms, err)))
            return false;
    return prune(db, &link, drop_ms, err);
}

bool chain_stop_waiting(struct db *db, int64_t profile, struct err *err) {
    struct link link;
    return link_by_id(db, profile, &link, err) && prune(db, &link, TIME_NONE, err);
}

static bool link_all(struct db *db, int64_t process, int64_t now_ms, struct err *err) {
    struct link end = {.process = process, .place = {.rank = INT64_MAX, .len = 1, .bytes = {UINT8_MAX}}};
    struct link link;
    struct link before;
    if (!neighbour(db, &end, BEFORE, TRAIT_CHAINED, &link, err) ||
        (link.id && !set_standing_back(db, link, SIZE_MAX, now_ms, err)) ||
        !neighbour(db, &end, BEFORE, TRAIT_CUMULATIVE, &link, err))
        return false;
    for (; link.id; link = before)
        if (!neighbour(db, &link, BEFORE, TRAIT_CUMULATIVE, &before, err) ||
            !find_base(db, &link, &before, now_ms, err))
            return false;
    return true;
}

static bool set_order(struct db *db, int64_t process, bool by_time, struct err *err) {
    return db_run(db, err, "UPDATE process SET by_time = ? WHERE id = ?", DB_INT(by_time), DB_INT(process)) &&
           db_run(db, err,
                  "UPDATE profile SET rank = iif(?1, 0, sequence)"
                  " WHERE process = ?2 AND traits & ?3 AND rank != iif(?1, 0, sequence)",
                  DB_INT(by_time), DB_INT(process), DB_INT(TRAIT_CHAINED));
}

/* Sequence numbers start again when a pid or a gperftools prefix is reused, and would then interleave two lives.
 * A number below that of an expired report may have been used by one that is gone, so it counts as a repeat too. */
bool chain_rank(struct db *db, int64_t process, int64_t sequence, int64_t now_ms, int64_t *rank, struct err *err) {
    int64_t by_time;
    int64_t repeats = 0;
    if (!db_int(db, &by_time, err, "SELECT by_time FROM process WHERE id = ?", DB_INT(process)) ||
        (!by_time && !db_int(db, &repeats, err,
                             "SELECT rank = ?2 OR detail = ?4 FROM profile"
                             " WHERE process = ?1 AND rank >= ?2 AND traits & ?3 ORDER BY rank LIMIT 1",
                             DB_INT(process), DB_INT(sequence), DB_INT(TRAIT_CHAINED), DB_INT(DETAIL_EXPIRED))))
        return false;
    bool changes = !by_time && (sequence == DB_NONE || repeats == 1);
    *rank = by_time || changes ? 0 : sequence;
    return !changes || (set_order(db, process, true, err) && link_all(db, process, now_ms, err));
}

bool chain_insert(struct db *db, int64_t profile, int64_t now_ms, struct err *err) {
    enum { REPORT_AND_NEIGHBOURS = 3 };
    struct link link;
    struct link before;
    struct link after;
    if (!link_by_id(db, profile, &link, err) || !neighbour(db, &link, AFTER, TRAIT_CHAINED, &after, err) ||
        !set_standing_back(db, after.id ? after : link, REPORT_AND_NEIGHBOURS - !after.id, now_ms, err))
        return false;
    if (!(link.traits & TRAIT_CUMULATIVE))
        return true;
    if (!neighbour(db, &link, BEFORE, TRAIT_CUMULATIVE, &before, err) ||
        !neighbour(db, &link, AFTER, TRAIT_CUMULATIVE, &after, err))
        return false;
    if (after.id && (after.detail == DETAIL_FOLDED || after.base == after.id))
        return set_base(db, &link, link.id, now_ms, err);
    return find_base(db, &link, &before, now_ms, err) && find_base(db, &after, &link, now_ms, err);
}

/* Once reports have expired, the remaining numbers cannot show that the order by time was needless. */
bool chain_repair(struct db *db, int64_t process, struct err *err) {
    int64_t by_time;
    return db_run(db, err,
                  "DELETE FROM profile WHERE process = ?1"
                  " AND NOT EXISTS (SELECT 1 FROM profile WHERE process = ?1 AND detail != ?2)",
                  DB_INT(process), DB_INT(DETAIL_EXPIRED)) &&
           db_int(db, &by_time, err,
                  "SELECT count(*) != count(DISTINCT sequence)"
                  " OR (total(detail = ?3) > 0 AND (SELECT by_time FROM process WHERE id = ?1))"
                  " FROM profile WHERE process = ?1 AND traits & ?2",
                  DB_INT(process), DB_INT(TRAIT_CHAINED), DB_INT(DETAIL_EXPIRED)) &&
           set_order(db, process, by_time, err) && link_all(db, process, 0, err);
}
