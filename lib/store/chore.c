/* The cells of time, and the queue of those whose roll-ups need a look. */
#include "lib/store/rollup.h"
#include "lib/store/summary.h"

/* Lets a burst of profiles share one look. */
enum { FIRST_DELAY_MS = 250 };

int64_t rollup_cell_ms(unsigned level) {
    static const int64_t spans_ms[ROLLUP_LEVELS] = {MINUTE_MS,   10 * MINUTE_MS, HOUR_MS,
                                                    6 * HOUR_MS, DAY_MS,         8 * DAY_MS};
    return spans_ms[level];
}

bool rollup_ask_level(struct db *db, unsigned level, int64_t service, int64_t time_ms, int64_t due_ms,
                      struct err *err) {
    return db_run(db, err,
                  "INSERT INTO chore (level, service, start_ms, due_ms) VALUES (?, ?, ?, ?)"
                  " ON CONFLICT DO UPDATE SET marks = marks + 1, due_ms = min(due_ms, excluded.due_ms)",
                  DB_INT(level), DB_INT(service), DB_INT(rollup_cell_start(level, time_ms)), DB_INT(due_ms));
}

bool rollup_ask(struct db *db, int64_t service, int64_t time_ms, int64_t now_ms, struct err *err) {
    return summary_drop(db, 0, service, time_ms, err) &&
           rollup_ask_level(db, 0, service, time_ms, now_ms + FIRST_DELAY_MS, err);
}

bool rollup_drop(struct db *db, int64_t service, int64_t catalog, int64_t time_ms, int64_t now_ms, struct err *err) {
    for (unsigned level = 0; level < ROLLUP_LEVELS; level++)
        if (!db_run(db, err, "DELETE FROM rollup WHERE catalog = ? AND start_ms = ? AND level = ?", DB_INT(catalog),
                    DB_INT(rollup_cell_start(level, time_ms)), DB_INT(level)))
            return false;
    return rollup_ask(db, service, time_ms, now_ms, err);
}

struct chore_end {
    struct chore chore;
    int64_t marks, now_ms;
};

/* The pause before a parent's turn grows with the parent, so that looking takes a small share of the time. */
static int64_t parent_delay_ms(const struct chore *chore) {
    enum { LEAST_MS = 20, PROFILES_PER_MS = 40 };
    int64_t children = rollup_cell_ms(chore->level + 1) / rollup_cell_ms(chore->level);
    return LEAST_MS + ((int64_t)chore->profiles * children / PROFILES_PER_MS);
}

static bool end_chore(struct db *db, void *context, struct err *err) {
    const struct chore_end *end = context;
    const struct chore *chore = &end->chore;
    bool current = rollup_cell_start(chore->level, end->now_ms) == chore->start_ms;
    return db_run(db, err,
                  "DELETE FROM chore WHERE level = ? AND service = ? AND start_ms = ? AND marks = ? AND ? IS NULL",
                  DB_INT(chore->level), DB_INT(chore->service), DB_INT(chore->start_ms), DB_INT(end->marks),
                  DB_INT(chore->wake_ms)) &&
           db_run(db, err,
                  "UPDATE chore SET due_ms = iif(marks = ?, ?, ?) WHERE level = ? AND service = ? AND start_ms = ?",
                  DB_INT(end->marks), DB_INT(chore->wake_ms), DB_INT(end->now_ms + FIRST_DELAY_MS),
                  DB_INT(chore->level), DB_INT(chore->service), DB_INT(chore->start_ms)) &&
           (current || chore->level + 1 == ROLLUP_LEVELS ||
            rollup_ask_level(db, chore->level + 1, chore->service, chore->start_ms,
                             end->now_ms + parent_delay_ms(chore), err));
}

/* Leaves end->marks 0 if nothing is due at that level. */
static bool find_chore(struct upkeep *upkeep, unsigned level, struct chore_end *end, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(&upkeep->reader->db, err,
                "SELECT due_ms, service, start_ms, marks FROM chore WHERE level = ? ORDER BY due_ms", DB_INT(level));
    if (!rows_next(&rows))
        return rows_ok(&rows);
    if (rows_int(&rows, 0) > upkeep->now_ms) {
        upkeep->next_ms = time_sooner(upkeep->next_ms, rows_int(&rows, 0));
    } else {
        end->chore = (struct chore){.level = level, .service = rows_int(&rows, 1), .start_ms = rows_int(&rows, 2)};
        end->marks = rows_int(&rows, 3);
    }
    return true;
}

bool upkeep_rollups(struct upkeep *upkeep, struct err *err) {
    struct chore_end end = {.now_ms = upkeep->now_ms};
    for (unsigned level = 0; level < ROLLUP_LEVELS && !end.marks; level++)
        if (!find_chore(upkeep, level, &end, err))
            return false;
    if (!end.marks)
        return true;
    upkeep->worked = true;
    if (rollup_tidy(upkeep, &end.chore, err))
        return !end.chore.finished || upkeep_write(upkeep, end_chore, &end, err);
    /* A damaged block is reported once, and does not hold up the other cells. */
    struct err ignored;
    end.chore.wake_ms = TIME_NONE;
    if (err->cause == ERR_DAMAGED)
        upkeep_write(upkeep, end_chore, &end, &ignored);
    return false;
}
