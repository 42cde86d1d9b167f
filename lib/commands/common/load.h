/* From a query's parameters to the data that they select. Without --service a selection spans all services; only a
 * profile for the compiler must keep to one. */
#pragma once

#include "lib/analysis/coverage_report.h"
#include "lib/analysis/metric.h"
#include "lib/analysis/view.h"
#include "lib/commands/common/query.h"
#include "lib/export/for_clang.h"

/* Start from LOAD_INIT, and end it even after a failure. */
struct load {
    struct selection selection;
    struct coverage coverage;
    struct string_set services; /* that the selection touches, by name */
    field_set available;        /* the fields of the whole selection, whatever is loaded of it */
    struct params flags;        /* as read: a base's with its defaults */
    const char *owner;          /* the process of the profile that --profile picked, or NULL */
    int64_t peak_ms;            /* that profile's time if it is a peak between two reports, or 0 */
    int64_t age_ms;             /* of its processes at selection.moment_ms, if a comparison has found that out, or 0 */
    bool shows_allocated;       /* load_settle_metric() has chosen that */
    struct profile profile;
    struct frames frames;
    struct runs runs;          /* only with SELECT_FOR_COMPILER */
    struct lead_builds builds; /* only after load_for_clang() */
    struct measure measure;    /* these two only after load_measure() */
    struct view view;
};

#define LOAD_INIT {.selection = SELECTION_INIT}

/* base-service, base-where and so on: what a comparison starts from. */
extern const struct param_spec base_params[];

void load_deinit(struct load *load);
/* Frees the stacks and what was made of them, so that the selection can be changed and loaded again. */
void load_release(struct load *load);

/* The steps, in order. Reads selection_params into load->selection, and fills coverage and services. --profile also
 * takes first, last, last~N and peak. */
bool load_select(struct load *load, const struct query *query, struct store_reader *reader, struct err *err);
/* Instead of that, for the base of a comparison with `other`: base_params default to the other's flags as
 * docs/queries.md says, and --base-profile also takes previous. */
bool load_select_base(struct load *load, const struct load *other, const struct query *query,
                      struct store_reader *reader, struct err *err);
/* Fills the profile. SELECT_FOR_COMPILER refuses several services with ERR_USAGE, naming them. */
bool load_profile(struct load *load, const struct query *query, struct store_reader *reader, enum select_mode mode,
                  field_set fields, struct err *err);
/* The same, and the frames. */
bool load_stacks(struct load *load, const struct query *query, struct store_reader *reader, enum select_mode mode,
                 field_set fields, struct err *err);
/* Instead of load_stacks(): the profile and frames that clang is given. See for_clang_input for `wants_calls`. */
bool load_for_clang(struct load *load, const struct query *query, struct store_reader *reader, field_set fields,
                    bool wants_calls, struct err *err);
/* Instead of load_stacks(): what the metric needs and `extra` fields, then measure and view (view_params). */
bool load_measure(struct load *load, const struct query *query, struct store_reader *reader,
                  const struct metric *metric, field_set extra, struct err *err);

/* Whether its processes report what is in use, and none of them still does. */
static inline bool load_has_ended(const struct load *load) {
    return load->available & FIELDS_INUSE && load->coverage.standing == 0 && !load->coverage.coarse &&
           !load->selection.profile_id;
}

/* Where that is so, the default metric would show nothing. Then this gives *query parameters of the load's that ask for
 * alloc_bytes instead, and says so. */
bool load_settle_metric(struct load *load, struct query *query, json_t *answer, struct err *err);
/* Chooses the metric for the selection, and puts "metric" and "unit" into the answer. */
bool load_choose_metric(field_set available, const struct query *query, json_t *answer, const struct metric **out,
                        struct err *err);

static inline bool load_is_empty(const struct load *load) {
    return !load->coverage.profiles && !load->profile.rows;
}

/* Puts an object under `key`: json_of_coverage()'s members, "services", "since", "until", "profile" and "text" (the
 * selection as flags). Warns of coarse data, and of an empty
 * selection with load_explain_empty()'s sentence. */
bool load_describe(const struct load *load, struct store_reader *reader, json_t *answer, const char *key,
                   struct err *err);
/* For a query that cannot go on without data. Always false: ERR_NOT_FOUND, saying what was selected and what exists. */
bool load_explain_empty(const struct load *load, struct store_reader *reader, struct err *err);
