/* Rows as they travel, and the merge of several members' sorted rows. */
#pragma once

#include "lib/fleet/fleet.h"
#include "lib/select/processes.h"

/* Any row, and the room for its labels. */
struct listed_row {
    union {
        struct service_row service;
        struct series_row series;
        struct module_row module;
        struct process_row process; /* a profile's row is its `last` */
    };
    struct label labels[LABELS_MAX];
};

/* Each is both directions. None has a profile's id, which its listing sends first. */
typedef void row_coder_fn(struct coder *c, struct listed_row *row);
row_coder_fn code_service_row, code_series_row, code_module_row, code_profile_row, code_process_row;

struct row_merge {
    row_coder_fn *code;
    bool has_ids;
    int (*compare)(const struct listed_row *a, const struct listed_row *b);
    bool (*visit)(void *context, const struct listed_row *row, struct err *err);
    void *context;
    uint64_t limit; /* 0: none */
};

/* Visits the rows of all answers in order. */
bool rows_merge(struct fleet *fleet, struct member_answers *answers, const struct row_merge *merge, struct err *err);
