/* A store in a scratch folder with a clock of its own, and made-up dumps for it. Any failure ends the test. */
#pragma once

#include "lib/select/listing.h"
#include "lib/store/ingest/ingest.h"
#include "tests/unit/support/check.h"

/* A midnight at which all windows of compaction begin. */
#define MADE_EPOCH_MS (20000 * DAY_MS)

/* The one time that both clocks of every made store show. Add to wall_step_ms to step the wall clock alone. */
extern int64_t made_now_ms, made_wall_step_ms;

struct made_store {
    struct store *store;
    struct store_options options;
};

struct made_row {
    uint32_t stack; /* any number; made_stack_number() gives it back */
    uint64_t values[FIELD_COUNT];
};

/* What is left 0 gets a default: the service "shop", the time made_now_ms, a process named after the content. */
struct made_dump {
    const char *service, *process, *host, *labels[2], *path;
    uint8_t build;
    enum source source;
    field_set fields;
    bool cumulative, peak, has_sequence;
    enum process_end end; /* with no fields, it is only the marker of that */
    struct memory_figures memory;
    uint64_t sequence, position;
    int64_t time_ms, interval_ms;
    const struct made_row *rows;
    size_t row_count;
};

/* Also sets the clock to MADE_EPOCH_MS. */
struct made_store made_store_create(struct store_limits limits);
void made_store_reopen(struct made_store *made);
void made_store_close(struct made_store *made);
/* Does all that is due, and then whatever comes due in the next `wait_ms`, which the clock moves on by. */
void made_store_settle(struct made_store *made, int64_t wait_ms);
struct store_totals made_store_count(struct made_store *made);
/* Runs a statement, which must be a literal, on a connection of its own. Gives the first column of its last row. */
int64_t made_store_sql(struct made_store *made, const char *sql);
/* The problems that store_verify() finds, one a line. */
const char *made_store_problems(struct made_store *made);
/* The caller ends the profile. `coverage` may be NULL. */
struct profile made_store_select(struct made_store *made, const struct selection *selection, enum select_mode mode,
                                 field_set fields, struct coverage *coverage);

bool made_dump_prepare(struct made_store *made, const struct made_dump *dump, struct pending_dump **out,
                       struct err *err);
/* Prepares and commits. The receipt's pointers are of no use afterwards. */
bool made_dump_try(struct made_store *made, const struct made_dump *dump, struct receipt *out, struct err *err);
struct receipt made_dump_push(struct made_store *made, const struct made_dump *dump);
uint32_t made_stack_number(const struct profile *profile, size_t id);
