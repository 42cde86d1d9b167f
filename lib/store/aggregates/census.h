/* Finds the scopes that have enough reports in a window to be worth a partial. */
#pragma once

#include "lib/store/aggregates/partials.h"
#include "lib/store/index/scan.h"

/* A label if `key` is set; else a series, or one process's part of it. */
struct census_scope {
    const char *key, *value;
    int64_t series, process;
    double reports;  /* about so many have their time in the window */
    uint64_t chunks; /* exactly */
    uint64_t processes;
};

/* A zeroed one is ready. */
struct census {
    double reports;
    uint64_t chunks;
    field_set fields;                /* with those of peaks, which are not counted otherwise */
    unsigned kinds;                  /* a bit for each enum sum_kind that the service has anything of */
    int64_t moment_ms;               /* the time of the newest report with gauges that is not in the future, or 0 */
    VEC(struct census_scope) scopes; /* from the narrow to the wide */
    struct string_set names;
};

/* The kinds of sum that are worth planning for so many reports and chunks in the window, a bit for each. */
unsigned census_kinds(const struct census *census, struct period window, double reports, uint64_t chunks);
void census_deinit(struct census *census);
/* Of the scan's range. Without `narrow` it finds no scopes. */
bool census_take(struct census *census, struct scan *scan, bool narrow, int64_t now_ms, struct err *err);
