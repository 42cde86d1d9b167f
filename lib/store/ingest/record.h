/* Writes one report, or the marker of a process's end, inside a write transaction. The rule for repeats is here. */
#pragma once

#include "lib/base/hash.h"
#include "lib/profile/envelope.h"
#include "lib/store/db/chunk.h"
#include "lib/store/ingest/catalog.h"

/* It borrows everything. */
struct report_record {
    const struct envelope *envelope;
    const char *sent_process; /* its name before the dump's content was taken into account */
    struct hash128 identity;
    bool anonymous, is_marker;
    int64_t arrived_ms;
    struct bytes labels, block;
    struct build_id build;
    struct catalog *catalog; /* that has numbered its stacks */
    struct chunk_kind kind;  /* writing sets the series and the catalog */
    struct report report;    /* and the id, which for a repeat is that of the first arrival */
    enum { RECORD_STORED, RECORD_REPEATED, RECORD_REFUSED } outcome;
};

/* A refusal is no failure, changes nothing, and is explained in *refusal. */
bool record_write(struct store *store, struct report_record *record, struct err *refusal, struct err *err);
