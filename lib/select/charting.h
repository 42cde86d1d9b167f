/* The steps of a chart, and its sums before their averages are taken. For chart.c, and for adding several stores'. */
#pragma once

#include "lib/base/radix_sort.h"
#include "lib/select/chart_request.h"
#include "lib/select/groups.h"
#include "lib/store/db/block.h"

#define CHART_REST UINT32_MAX

/* A step of a group. Its numbers stand in arrays, a run for each point. */
struct point {
    uint32_t group, number;
    int64_t start_ms;
    field_set fields;
};

struct group {
    uint128_t score;
    bool is_kept;
    period_list standing;
    int64_t since_ms; /* the sweep has added what the group held before this */
    uint32_t reports; /* that stand */
};

/* The sum of one gauge over the reports of a group that stand. */
struct held {
    uint128_t sum;
    uint32_t reports;
};

/* Gauges are added up by a sweep over the times at which reports begin and cease to stand. A report that takes the
 * place of the one before it is one event. Peaks come last among those of one time. */
enum event { EVENT_END, EVENT_START, EVENT_REPLACE, EVENT_PEAK };

enum { EVENT_BITS = 2, GROUP_BITS = 32 };

struct charting {
    const struct chart_request *request;
    int64_t step_ms;
    field_set fields, gauges, maximums;
    size_t width, gauge_width, maximum_width; /* how many those are */
    struct period slice;
    bool ranking;
    bool keeps_events; /* leave the events of a chart of one slice, instead of finding their maximums */
    struct groups names;
    VEC(struct group) groups;
    struct group rest;
    size_t rest_count;

    struct id_index index;
    VEC(struct point) points;
    uint32_t last_point;
    VEC(uint128_t) sums;
    VEC(uint64_t) highest;

    VEC(struct keyed) events; /* the time and kind, and the place in `changes` */
    VEC(uint64_t) changes;    /* for each report, its fields and group, and then a value for each gauge */
    VEC(struct held) held;    /* a run for the rest, and then for each group */

    struct key_set catalogs; /* numbered like the numbers of their stacks that count */
    VEC(struct key_set) counting;
    struct block block, scratch;
};

void charting_init(struct charting *chart, const struct selection *selection, const struct chart_request *request);
void charting_deinit(struct charting *chart);

/* The steps, in order. The first two are needed only if chart_is_ranked(). */
bool charting_score(struct charting *chart, struct store_reader *reader, const struct selection *selection,
                    struct err *err);
bool charting_keep_largest(struct charting *chart, struct err *err);
bool charting_sum(struct charting *chart, struct store_reader *reader, const struct selection *selection,
                  struct err *err);
bool charting_visit(struct charting *chart, chart_point_fn *visit, void *context, struct err *err);

/* Sets chart->last_point, which it adds if need be. */
bool charting_find_point(struct charting *chart, uint32_t group, int64_t time_ms, struct err *err);
/* Uses the events up. */
bool charting_find_maximums(struct charting *chart, struct err *err);

static inline struct group *charting_group(struct charting *chart, uint32_t group) {
    return group == CHART_REST ? &chart->rest : &chart->groups.at[group];
}
