/* The dumps that have counters or in-use values, kept one by one and packed. What each counts for depends on the others
 * of its process, which may come in any order. A zeroed one is empty. Thread: any number of readers, or one writer. */
#pragma once

#include "lib/local/spill.h"
#include "lib/local/sum.h"

struct local_report {
    const char *process;
    struct hash128 identity;
    int64_t time_ms, interval_ms;
    bool has_sequence, cumulative, ends, peak;
    uint64_t sequence, position;
    uint64_t length_ms; /* of its process's run so far */
    uint64_t allocated; /* its total of bytes, else of objects */
    enum source source;
    field_set fields;
    uint32_t remainder; /* the stack that holds what a cut dump lacks, or ID_NONE */
    size_t rows;
    struct spilled packed; /* varints: for each row its stack, and then its value of each field */
};

struct local_reports {
    VEC(struct local_report) items;
    struct string_set identities; /* numbered like the items */
    struct string_set processes;
    struct stack_table stacks;
    struct spill spill; /* so that memory does not grow with the rows of all dumps */
    struct runs runs;   /* only the builds */
};

void local_reports_deinit(struct local_reports *reports);
/* Both add the repeats that they meet to *repeats. The envelope is one that dump_identify() has completed. The
 * first may take the dump's stacks away. */
bool local_reports_add_one(struct local_reports *reports, struct decoded *decoded, const struct envelope *envelope,
                           struct hash128 identity, uint64_t *repeats, struct err *err);
bool local_reports_add(struct local_reports *reports, const struct local_reports *from, uint64_t *repeats,
                       struct err *err);
/* What a query without a time range would give. *out starts as LOCAL_SUM_INIT but for its stacks, which are the
 * reports' own or a copy. It is ended even after a failure. */
bool local_reports_sum(const struct local_reports *reports, enum select_mode mode, uint64_t long_run_ms,
                       struct local_sum *out, struct err *err);
