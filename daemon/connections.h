/* The places under max-connections, which the socket and HTTP share. When all are taken, an idle connection gives its
 * place to the newcomer. If all are busy, the newcomer gets one of a few reserve places, from which an operator can
 * ask what is wrong and anybody else is told to try again. Thread: the loop's. */
#pragma once

#include "lib/base/err.h"

#include <sys/queue.h>

enum connection_state {
    CONNECTION_IDLE,    /* no request is under way, and the client will connect again for its next one */
    CONNECTION_SILENT,  /* likewise, but it may be a program that keeps it for a bare dump, and cannot reconnect */
    CONNECTION_AWAITED, /* in a request, in which it is the client's turn to send or read */
    CONNECTION_BUSY,    /* in a request, in which it is the daemon's turn */
    CONNECTION_STATES,
};

enum connection_tier {
    TIER_REGULAR,
    TIER_RESERVE,
    TIER_LOCAL_ADMIN, /* a second reserve, which no flood over the network can fill */
    TIER_COUNT,
};

/* Part of a transport's connection. The owner zeroes it and sets the first three members. */
struct connection_slot {
    int socket;
    void (*evict)(void *context); /* it has been removed: close it */
    void *context;

    struct connection_table *table; /* NULL while it has no place */
    enum connection_tier tier;
    enum connection_state state;
    int64_t active_ms; /* when it last moved a byte or changed its state, by the steady clock */
    TAILQ_ENTRY(connection_slot) in_state;
};

struct connection_table {
    /* The owner sets these two, and may change them at any time. */
    uint64_t max_connections;
    bool spare_stalled; /* CONNECTION_AWAITED never gives way */

    uint64_t open, refused, evicted;
    struct {
        uint64_t count;
        TAILQ_HEAD(, connection_slot) by_state[CONNECTION_STATES]; /* the least recently active first */
    } tiers[TIER_COUNT];
};

void connection_table_init(struct connection_table *table);

/* Finds a place in the first tier that has one, up to `last_tier`. It starts as CONNECTION_BUSY. */
bool connection_slot_add(struct connection_table *table, struct connection_slot *slot, enum connection_tier last_tier,
                         struct err *err);
/* These three do nothing, or fail, for a slot that has no place. */
void connection_slot_remove(struct connection_slot *slot);
/* `moved` says that bytes have come or gone. */
void connection_slot_note(struct connection_slot *slot, enum connection_state state, bool moved);
/* For a request that the reserve does not serve: succeeds if the slot has a regular place, or can get one now. */
bool connection_slot_require_regular(struct connection_slot *slot, struct err *err);
