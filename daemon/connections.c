#include "daemon/connections.h"

#include "lib/base/times.h"
#include "lib/base/vec.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum { RESERVE_PLACES = 64 };

/* Who gives way, in order. One that was active a moment ago is likely to send its next request right now. */
static const struct {
    enum connection_state state;
    int64_t quiet_ms;
} eviction_order[] = {
    {CONNECTION_IDLE, SECOND_MS},   {CONNECTION_AWAITED, 10 * SECOND_MS},
    {CONNECTION_SILENT, SECOND_MS}, {CONNECTION_IDLE, 0},
    {CONNECTION_SILENT, 0},
};

void connection_table_init(struct connection_table *table) {
    *table = (struct connection_table){0};
    for (size_t tier = 0; tier < TIER_COUNT; tier++)
        for (size_t state = 0; state < CONNECTION_STATES; state++)
            TAILQ_INIT(&table->tiers[tier].by_state[state]);
}

/* Without descriptors left, nobody could be accepted and no file opened. */
static uint64_t places_in(const struct connection_table *table, enum connection_tier tier) {
    struct rlimit descriptors = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    return tier == TIER_REGULAR ? MIN(table->max_connections, descriptors.rlim_cur / 4 * 3)
                                : MIN(RESERVE_PLACES, descriptors.rlim_cur / 32);
}

static void enlist(struct connection_table *table, struct connection_slot *slot, enum connection_tier tier,
                   enum connection_state state) {
    slot->table = table;
    slot->tier = tier;
    slot->state = state;
    slot->active_ms = time_monotonic_ms();
    TAILQ_INSERT_TAIL(&table->tiers[tier].by_state[state], slot, in_state);
    table->tiers[tier].count++;
    table->open++;
}

void connection_slot_remove(struct connection_slot *slot) {
    struct connection_table *table = slot->table;
    if (!table)
        return;
    TAILQ_REMOVE(&table->tiers[slot->tier].by_state[slot->state], slot, in_state);
    table->tiers[slot->tier].count--;
    table->open--;
    slot->table = NULL;
}

static void move(struct connection_slot *slot, enum connection_tier tier, enum connection_state state) {
    struct connection_table *table = slot->table;
    connection_slot_remove(slot);
    enlist(table, slot, tier, state);
}

void connection_slot_note(struct connection_slot *slot, enum connection_state state, bool moved) {
    if (slot->table && (moved || state != slot->state))
        move(slot, slot->tier, state);
}

/* A request that the loop has not yet come round to is under way all the same. */
static bool has_unread_request(const struct connection_slot *slot) {
    char next;
    return slot->state != CONNECTION_AWAITED && recv(slot->socket, &next, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

static struct connection_slot *next_to_evict(struct connection_table *table, enum connection_tier tier) {
    int64_t now_ms = time_monotonic_ms();
    for (size_t i = 0; i < COUNT_OF(eviction_order); i++) {
        if (eviction_order[i].state == CONNECTION_AWAITED && table->spare_stalled)
            continue;
        struct connection_slot *slot;
        TAILQ_FOREACH (slot, &table->tiers[tier].by_state[eviction_order[i].state], in_state) {
            if (now_ms - slot->active_ms < eviction_order[i].quiet_ms)
                break;
            if (!has_unread_request(slot))
                return slot;
        }
    }
    return NULL;
}

static bool make_room(struct connection_table *table, enum connection_tier tier) {
    for (uint64_t places = places_in(table, tier); table->tiers[tier].count >= places; table->evicted++) {
        struct connection_slot *slot = next_to_evict(table, tier);
        if (!slot)
            return false;
        connection_slot_remove(slot);
        slot->evict(slot->context);
    }
    return true;
}

static bool refuse(struct connection_table *table, struct err *err) {
    uint64_t places = places_in(table, TIER_REGULAR);
    table->refused++;
    return err_set(err, ERR_UNAVAILABLE, "the daemon is busy with %" PRIu64 " connections, the most that %s allows",
                   places, places < table->max_connections ? "its limit on open files" : "max-connections");
}

bool connection_slot_add(struct connection_table *table, struct connection_slot *slot, enum connection_tier last_tier,
                         struct err *err) {
    for (enum connection_tier tier = TIER_REGULAR; tier <= last_tier; tier++) {
        if (make_room(table, tier)) {
            enlist(table, slot, tier, CONNECTION_BUSY);
            return true;
        }
    }
    return refuse(table, err);
}

bool connection_slot_require_regular(struct connection_slot *slot, struct err *err) {
    if (!slot->table)
        return err_set(err, ERR_UNAVAILABLE, "the connection has given way to another");
    if (slot->tier == TIER_REGULAR)
        return true;
    if (!make_room(slot->table, TIER_REGULAR))
        return refuse(slot->table, err);
    move(slot, TIER_REGULAR, slot->state);
    return true;
}
