/* docs/arithmetic.md, section by section, on a plain list of reports. It shares no code with the store. */
#pragma once

#include "tests/unit/support/made_store.h"

enum { ORACLE_STACKS = 12 };

struct oracle_report {
    struct made_dump dump;
    struct made_row rows[ORACLE_STACKS];
    size_t process; /* the reports of one lie together */
    enum { ORACLE_UNSENT, ORACLE_STORED, ORACLE_REMOVED } state;

    /* What oracle_update() works out. */
    size_t later_reports;
    uint64_t counts[ORACLE_STACKS][FIELD_COUNT];
    int64_t stands_until_ms, heard_of_ms;
    bool counts_as_peak;
};

/* A dump without fields marks the end of its process. */
struct oracle {
    struct oracle_report *reports;
    size_t count;
};

struct oracle_answer {
    uint64_t profiles, processes;
    int64_t first_ms, last_ms;
    field_set fields;
    source_set sources;
    double standing;
    uint64_t values[ORACLE_STACKS][FIELD_COUNT];
    uint64_t mean_inuse_bytes, mean_resident_bytes; /* of the reports' totals */
};

/* Call it after reports have arrived. */
void oracle_update(const struct oracle *oracle);
bool oracle_selects(const struct oracle_report *report, const struct selection *selection);
struct oracle_answer oracle_answer(const struct oracle *oracle, const struct selection *selection, bool for_compiler);
/* Of the bytes in use in the selection's range. */
uint64_t oracle_maximum(const struct oracle *oracle, const struct selection *selection);
