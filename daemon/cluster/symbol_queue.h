/* Which of the symbol store's files have yet to be offered upstream. The store is durable, and the upstream says what
 * it has, so nothing of this is kept on disk: a daemon that starts offers every file once. Thread: one at a time. */
#pragma once

#include "daemon/cluster/upstream.h"
#include "lib/symbols/symbols.h"

/* The owner zeroes it and sets the first member. */
struct symbol_queue {
    struct symbols *symbols;

    bool listed; /* `offers` holds what was due at `generation` */
    uint64_t generation;
    VEC(struct queued_offer) offers;
    size_t next;
    struct string_set strings;            /* of the offers */
    struct string_set files;              /* every file seen: its build id, and its key */
    VEC(enum upstream_delivery) outcomes; /* of each of those */
};

void symbol_queue_deinit(struct symbol_queue *queue);
/* *out is the next file, which lasts until the next call, or NULL. A binary comes before its parts. */
bool symbol_queue_peek(struct symbol_queue *queue, const struct symbol_offer **out, struct err *err);
/* Takes that file off the queue, unless its delivery has failed. */
void symbol_queue_settle(struct symbol_queue *queue, enum upstream_delivery outcome);
/* Queues every file again. */
void symbol_queue_restart(struct symbol_queue *queue);
/* Queues the files of one build id again, except those that were refused. */
void symbol_queue_offer_again(struct symbol_queue *queue, const struct build_id *build_id);
