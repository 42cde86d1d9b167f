#include "lib/commands/common/query.h"
#include "lib/select/listing.h"
#include "lib/symbols/inventory.h"

struct symbol_totals {
    uint64_t build_ids, disk_bytes;
};

static bool count_symbols(void *context, const struct symbols_row *row, struct err *err) {
    (void)err;
    struct symbol_totals *totals = context;
    totals->build_ids++;
    totals->disk_bytes += row->disk_bytes;
    return true;
}

static bool run_status(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    struct store_totals store;
    struct symbol_totals symbols = {0};
    if (query->daemon_status && json_object_update(answer, (json_t *)query->daemon_status) != 0)
        return err_nomem(err);
    return store_reader_open(query->store, query->cancelled, &reader, err) &&
           store_count(reader, query->now_ms, &store, err) &&
           symbols_list(query->symbols, count_symbols, &symbols, err) &&
           json_put(answer, "store",
                    json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "services", json_of_u64(store.services),
                              "series", json_of_u64(store.series), "active_series", json_of_u64(store.active_series),
                              "processes", json_of_u64(store.processes), "profiles", json_of_u64(store.profiles),
                              "stacks", json_of_u64(store.stacks), "rollups", json_of_u64(store.partials), "disk_bytes",
                              json_of_u64(store.disk_bytes)),
                    err) &&
           json_put(answer, "symbols",
                    json_pack("{s:o, s:o}", "build_ids", json_of_u64(symbols.build_ids), "disk_bytes",
                              json_of_u64(symbols.disk_bytes)),
                    err);
}

const struct query_command query_status = {.name = "status", .right = RIGHT_READ, .run = run_status};
