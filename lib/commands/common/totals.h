/* A metric's totals for each group of processes and each step of time. */
#pragma once

#include "lib/analysis/memory_parts.h"
#include "lib/analysis/tally.h"
#include "lib/commands/common/load.h"
#include "lib/select/chart.h"

struct total {
    const char *group; /* as in struct chart_point */
    size_t group_count;
    int64_t start_ms;
    struct amount amount;
    bool has_maximum;
    uint64_t maximum;
    struct memory_parts parts; /* of resident_bytes */
};

/* A zeroed one is empty. */
struct totals {
    VEC(struct total) items; /* by group, then by time; steps without data are missing */
    struct string_set groups;
};

void totals_deinit(struct totals *totals);

/* For a load after load_select(), whose stacks it replaces. Of the request, the caller sets the grouping, the labels,
 * the step and the most groups. --focus and --ignore are obeyed. The caller ends *out even after a failure. */
bool totals_collect(struct load *load, const struct query *query, struct store_reader *reader,
                    const struct metric *metric, struct chart_request request, bool maximums, struct totals *out,
                    struct err *err);

/* The shortest of the round steps, from a second to whole days, that cuts the span into at most `steps`. */
int64_t totals_round_step(int64_t span_ms, int64_t steps);

/* Adds a load after load_select() to one side of the tally, by whatever that goes by, and describes it in the answer
 * as "selection" or "base". Its stacks are freed afterwards. */
bool totals_tally(struct load *load, const struct query *query, struct store_reader *reader,
                  const struct metric *metric, struct tally *tally, enum side side, json_t *answer, struct err *err);
