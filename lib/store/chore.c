/* The cells of time, and the queue of those whose roll-ups need a look. */
#include "lib/store/rollup.h"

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
    return rollup_ask_level(db, 0, service, time_ms, now_ms + FIRST_DELAY_MS, err);
}

bool rollup_drop(struct db *db, int64_t service, int64_t catalog, int64_t time_ms, int64_t now_ms, struct err *err) {
    for (unsigned level = 0; level < ROLLUP_LEVELS; level++)
        if (!db_run(db, err, "DELETE FROM rollup WHERE catalog = ? AND start_ms = ? AND level = ?", DB_INT(catalog),
                    DB_INT(rollup_cell_start(level, time_ms)), DB_INT(level)))
            return false;
    return rollup_ask(db, service, time_ms, now_ms, err);
}
