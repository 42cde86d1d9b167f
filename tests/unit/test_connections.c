#include "daemon/connections.h"
#include "lib/base/times.h"
#include "tests/unit/support/check.h"

/* Far more than any wait. One that is negative stays recent however long the test takes. */
#define LONG_AGO HOUR_MS
#define JUST_NOW (-HOUR_MS)

enum { NOBODY = -1 };

struct row {
    struct {
        enum connection_state state;
        int64_t quiet_ms;
    } open[2];
    int evicted;
    bool spare_stalled;
};

static void note_eviction(void *context) {
    *(bool *)context = true;
}

static void gives_way(void **state) {
    const struct row *row = *state;
    struct connection_table table;
    struct connection_slot slots[3];
    bool evicted[3] = {0};
    struct err err;
    connection_table_init(&table);
    table.max_connections = 2;
    table.spare_stalled = row->spare_stalled;
    for (int i = 0; i < 3; i++) {
        slots[i] = (struct connection_slot){.socket = -1, .evict = note_eviction, .context = &evicted[i]};
        assert_ok(connection_slot_add(&table, &slots[i], TIER_RESERVE, &err));
        if (i < 2) {
            connection_slot_note(&slots[i], row->open[i].state, true);
            slots[i].active_ms -= row->open[i].quiet_ms;
        }
    }
    for (int i = 0; i < 3; i++)
        assert_int_equal(evicted[i], i == row->evicted);
    if (row->evicted == NOBODY) {
        assert_refused(connection_slot_require_regular(&slots[2], &err), ERR_UNAVAILABLE, "max-connections");
        connection_slot_remove(&slots[0]);
    }
    assert_ok(connection_slot_require_regular(&slots[2], &err));
    assert_int_equal(table.open, 2);
}

static void a_full_reserve_leaves_room_for_a_local_administrator(void **state) {
    (void)state;
    struct connection_table table;
    struct connection_slot slots[100] = {0}, *slot = slots;
    struct err err;
    connection_table_init(&table);
    table.max_connections = 1;
    while (connection_slot_add(&table, slot, TIER_RESERVE, &err))
        assert_true(++slot < slots + 100);
    assert_ok(connection_slot_add(&table, slot, TIER_LOCAL_ADMIN, &err));
    assert_int_equal(table.refused, 1);
}

#define ROW(title, ...) TEST_ROW(title, gives_way, struct row, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        ROW("the one idle for longest", {{CONNECTION_IDLE, LONG_AGO}, {CONNECTION_IDLE, MINUTE_MS}}, 0, false),
        ROW("one that can reconnect", {{CONNECTION_SILENT, LONG_AGO}, {CONNECTION_IDLE, MINUTE_MS}}, 1, false),
        ROW("not one that is about to ask again", {{CONNECTION_IDLE, JUST_NOW}, {CONNECTION_SILENT, LONG_AGO}}, 1,
            false),
        ROW("a stalled request", {{CONNECTION_SILENT, LONG_AGO}, {CONNECTION_AWAITED, MINUTE_MS}}, 1, false),
        ROW("not if those are spared", {{CONNECTION_BUSY, LONG_AGO}, {CONNECTION_AWAITED, LONG_AGO}}, NOBODY, true),
        ROW("no request that is moving", {{CONNECTION_BUSY, LONG_AGO}, {CONNECTION_AWAITED, JUST_NOW}}, NOBODY, false),
        cmocka_unit_test(a_full_reserve_leaves_room_for_a_local_administrator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
