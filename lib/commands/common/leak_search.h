/* Looks for leaks in every selected process: reads each stack's history, and has lib/analysis/growth.h judge it. It
 * reads GROWTH_PROBES blocks of a process, and GROWTH_MAX_POINTS if those show a stack that may grow. */
#pragma once

#include "lib/analysis/growth.h"
#include "lib/commands/common/running.h"

enum { LEAK_TREND_POINTS = 32 };

/* A stack of one build, and one of the two fields in which it can leak. */
struct leak_site {
    int64_t catalog;
    uint32_t number;
    enum field field;        /* FIELD_INUSE_BYTES or FIELD_MAPPED_BYTES */
    size_t holding, growing; /* examined processes */
    /* Of the process with the longest history in which it does not grow. */
    int64_t level_span_ms;
    double level_bytes;
};

struct leaking_process {
    const char *service, *name;
    enum life_state state;
    int64_t first_ms, last_ms; /* of the history that was read */
    size_t trend_count;
    uint64_t limit_bytes;
    double resident_share_of_mapped; /* mappings count against the limit only as far as they are touched */
};

/* One site in one process. */
struct leak {
    uint32_t site, process;
    struct growth growth;
    int64_t since_ms;
    uint64_t trend[LEAK_TREND_POINTS]; /* the process's trend_count values, from its first_ms to its last_ms */
};

/* Start from a zeroed one, set its first members, and end it even after a failure. */
struct leak_search {
    const atomic_bool *cancelled;
    const struct string_set *only; /* the names of the processes to examine; NULL: all */
    bool only_running;

    uint64_t examined;
    VEC(struct leak) leaks; /* by process */
    VEC(struct leaking_process) processes;
    VEC(struct leak_site) sites;
    struct key_set site_keys;
    struct string_set strings;
};

void leak_search_deinit(struct leak_search *search);
bool leak_search_run(struct leak_search *search, struct store_reader *reader, const struct selection *selection,
                     struct err *err);
