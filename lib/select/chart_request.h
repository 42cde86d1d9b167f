/* What a chart is asked for, and what it gives. */
#pragma once

#include "lib/select/select.h"

enum chart_grouping { GROUP_BY_NOTHING, GROUP_BY_LABELS, GROUP_BY_PROCESS, GROUP_BY_HOST };

struct chart_request {
    enum chart_grouping grouping;
    const char *labels; /* keys, with commas between them. A group is their values, with newlines between them */
    int64_t step_ms;    /* steps start at multiples of it, and are cut to the selection's range */
    field_set fields;   /* the summed fields and memory figures that are wanted */
    field_set maximums; /* the gauges among them whose maximum is wanted too */
    /* If there are more groups, only so many are kept, those with the most of `ranked_by`, and one for the rest.
     * 0: all. */
    size_t most_groups;
    unsigned ranked_by;
    /* If set, only the stacks with these hashes count. That reads every block, and leaves out what is downsampled. */
    const struct string_set *stacks;
    struct reservation *reservation; /* may be NULL */
};

struct chart_point {
    const char *group;  /* "" where the label or host is absent; NULL for the rest */
    size_t group_count; /* how many groups it stands for */
    int64_t start_ms;
    field_set fields;               /* those of the wanted ones that it has */
    uint64_t totals[TOTAL_COUNT];   /* by the rules for that step's range, so a gauge has its mean */
    uint64_t maximums[TOTAL_COUNT]; /* the highest that the group's sum was in the step, peaks included */
};

typedef bool chart_point_fn(void *context, const struct chart_point *point, struct err *err);
