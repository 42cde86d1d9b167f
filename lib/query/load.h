/* From a query's parameters to the data that they select. Without --service a selection spans all services; only a
 * profile for the compiler must keep to one. */
#pragma once

#include "lib/query/metric.h"
#include "lib/query/query.h"
#include "lib/query/view.h"

/* Start from LOAD_INIT, and end it even after a failure. It borrows from the query's parameters. */
struct load {
    struct selection selection;
    struct coverage coverage;
    struct string_set services; /* that the selection touches, by name */
    struct profile profile;
    struct frames frames;
    struct measure measure; /* these two only after load_measure() */
    struct view view;
};

#define LOAD_INIT {.selection = SELECTION_INIT}

/* base-service, base-where and so on: what a comparison starts from. */
extern const struct param_spec base_params[];

void load_deinit(struct load *load);

/* The steps, in order. Reads selection_params into load->selection, and fills coverage and services. */
bool load_select(struct load *load, const struct query *query, struct store_reader *reader, struct err *err);
/* Instead of that, for the base of a comparison with `other`: each of base_params defaults to other's flag. */
bool load_select_base(struct load *load, const struct load *other, const struct query *query,
                      struct store_reader *reader, struct err *err);
/* Fills profile and frames. SELECT_FOR_COMPILER refuses several services with ERR_USAGE, naming them. */
bool load_stacks(struct load *load, const struct query *query, struct store_reader *reader, enum select_mode mode,
                 field_set fields, struct err *err);
/* Instead of load_stacks(): what the metric needs and `extra` fields, then measure and view (view_params). */
bool load_measure(struct load *load, const struct query *query, struct store_reader *reader,
                  const struct metric *metric, field_set extra, struct err *err);

/* All steps on a reader of its own, for selection_params, metric_params and view_params. Puts "metric", "unit" and
 * load_describe()'s "selection" into the answer. An empty selection is no failure: it has no stacks. */
bool load_query(struct load *load, const struct query *query, field_set extra, json_t *answer, struct err *err);

static inline bool load_is_empty(const struct load *load) {
    return !load->coverage.profiles && !load->profile.rows;
}

/* Puts an object under `key`: "services", "profiles", "processes", "first_time", "last_time", "sources", "metrics"
 * (those that the data has), "coarse" and "text" (the selection in words). Warns of coarse data, and of an empty
 * selection with load_explain_empty()'s sentence. */
bool load_describe(const struct load *load, struct store_reader *reader, json_t *answer, const char *key,
                   struct err *err);
/* For a query that cannot go on without data. Always false: ERR_NOT_FOUND, saying what was selected and what exists. */
bool load_explain_empty(const struct load *load, struct store_reader *reader, struct err *err);
