/* The two steps that make a received dump durable: workers prepare dumps side by side, and the writer commits all that
 * are waiting with one sync. It also prepares the small ones. Thread: the loop's. */
#pragma once

#include "daemon/daemon.h"
#include "daemon/ingest/budget.h"
#include "lib/cluster/spool.h"
#include "lib/store/ingest/ingest.h"
#include "proto/memprofd.pb-c.h"

enum dump_state { DUMP_ARRIVING, DUMP_PREPARING, DUMP_READY, DUMP_COMMITTING, DUMP_STORED, DUMP_REFUSED };

/* While it is preparing or committing, its owner may touch only `state` and `in_upload`. */
struct dump {
    struct daemon *daemon;
    void (*moved)(void *context); /* a step has ended */
    void *context;
    enum dump_state state;
    STAILQ_ENTRY(dump) in_upload, in_queue;

    struct claim claim;       /* its bytes, which stay until it is destroyed */
    struct envelope envelope; /* borrows from the upload's, and has this dump's own position and a time */
    uint64_t max_bytes;
    bool passes_over_others, is_passed_over; /* see upload_pass_over_others(); it is then DUMP_REFUSED */
    struct work_item job;
    struct pending_dump *pending;
    struct spool_draft *draft; /* if the daemon forwards */

    struct err err; /* if it is refused */
    struct receipt receipt;
    VEC(Memprofd__WantedSymbols) wanted;
    VEC(Memprofd__WantedSymbols *) wanted_pointers;
};

/* From DUMP_ARRIVING to DUMP_READY or DUMP_REFUSED. */
void dump_prepare(struct dump *dump);
/* From DUMP_READY to DUMP_STORED or DUMP_REFUSED. Dumps are committed in the order of these calls. */
void dump_commit(struct dump *dump);
/* Of a stored dump, from which it borrows. */
Memprofd__Receipt dump_receipt(const struct dump *dump);
/* Accepts NULL. */
void dump_destroy(struct dump *dump);
