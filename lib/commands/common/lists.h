/* What the queries that list rows have in common. */
#pragma once

#include "lib/commands/common/load.h"
#include "lib/select/listing.h"

/* What a list's rows come from and go to. */
struct list {
    const struct query *query;
    struct store_reader *reader;
    struct load load; /* after load_select() */
    uint64_t limit;   /* --limit; 0: none */
    json_t *answer;
    json_t *rows; /* an array in the answer */
};

/* --limit. */
extern const struct param_spec list_params[];

/* Selects, describes the selection in the answer, and lets `fill` add to an array that it puts there under `key`. */
bool list_run(const struct query *query, json_t *answer, const char *key, bool (*fill)(struct list *, struct err *),
              struct err *err);
/* Puts a profile's "labels" and "totals", two objects. */
bool list_put_labels_and_totals(const struct profile_row *row, json_t *object, struct err *err);
