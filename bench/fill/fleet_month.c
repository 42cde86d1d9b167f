/* Fills a store with the last 30 days of a made-up service of 100 processes, as jemalloc would report them, builds its
 * partials, and prints the bytes that were allocated. Each process has a fiftieth of the stacks. */
#include "bench/fill/batches.h"
#include "lib/store/store.h"

#include <inttypes.h>

enum {
    DAYS = 30,
    PROCESSES = 100,
    STACK_SHARE = 50,
    DEPTH = 20,
    FUNCTIONS = 5000,
    ZONES = 4,
    BATCH = 20,
    NAME_BYTES = 64,
};

/* Upkeep waits before it turns to a longer window, and the longer the more profiles there are. */
#define SETTLE_MS (5 * MINUTE_MS)

struct fleet {
    struct store *store;
    uint64_t reports_a_day, stacks, allocated_bytes;
    int64_t now_ms;
    struct stack_table tables[PROCESSES];
};

static uint64_t mix(uint64_t a, uint64_t b) {
    return hash_integer(hash_integer(a + 1) ^ b);
}

/* Stacks share their callers, more of them towards the root. `known` has each function's location plus one. */
static bool add_stack(struct stack_table *table, uint32_t number, uint32_t *known, struct err *err) {
    uint32_t locations[DEPTH];
    for (unsigned level = 0; level < DEPTH; level++) {
        uint64_t function = mix(number >> level, level) % FUNCTIONS;
        if (!known[function]) {
            char name[NAME_BYTES];
            snprintf(name, sizeof name, "shop::handle_%u", (unsigned)function);
            struct location location = {.kind = LOCATION_NAMED, .module = ID_NONE, .function = name, .file = "shop.cc"};
            if (!stack_table_add_location(table, &location, &known[function], err))
                return false;
            known[function]++;
        }
        locations[level] = known[function] - 1;
    }
    return stack_table_add_stack(table, (struct stack){locations, DEPTH}, &(uint32_t){0}, err);
}

static uint32_t stack_number(const struct fleet *fleet, unsigned process, uint64_t row) {
    return (uint32_t)((((uint64_t)process * (fleet->stacks / PROCESSES)) + row) % fleet->stacks);
}

static bool make_tables(struct fleet *fleet, struct err *err) {
    for (unsigned process = 0; process < PROCESSES; process++) {
        uint32_t known[FUNCTIONS] = {0};
        for (uint64_t row = 0; row < fleet->stacks / STACK_SHARE; row++)
            if (!add_stack(&fleet->tables[process], stack_number(fleet, process, row), known, err))
                return false;
    }
    return true;
}

static bool copy_stacks(struct profile *profile, const struct stack_table *table, struct err *err) {
    size_t count = stack_table_count(table);
    SCOPED(free_scoped) uint32_t *ids = calloc(count + 1, sizeof *ids);
    return (ids || err_nomem(err)) && stack_table_reserve(&profile->stacks, count, count * DEPTH, err) &&
           stack_table_add_all(&profile->stacks, table, ids, err) &&
           profile_extend(profile, FIELDS_ALLOC | FIELDS_INUSE, err);
}

static bool describe(struct envelope *envelope, unsigned process, struct err *err) {
    char host[NAME_BYTES];
    char zone[NAME_BYTES];
    snprintf(host, sizeof host, "h%u", process);
    snprintf(zone, sizeof zone, "z%u", process % ZONES);
    return envelope_set_service(envelope, "shop", err) && envelope_set_process(envelope, host, err) &&
           envelope_add_label(envelope, "host", host, err) && envelope_add_label(envelope, "zone", zone, err) &&
           envelope_add_label(envelope, "version", process < PROCESSES / 2 ? "1" : "2", err);
}

static bool prepare(void *context, uint64_t report, struct pending_dump **out, struct err *err) {
    struct fleet *fleet = context;
    unsigned process = (unsigned)(report % PROCESSES);
    uint64_t round = report / PROCESSES;
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    SCOPED(decoded_deinit) struct decoded decoded = {.source = SOURCE_JEMALLOC, .cumulative = true};
    int64_t interval_ms = DAY_MS / (int64_t)fleet->reports_a_day;
    envelope.time_ms =
        fleet->now_ms - (DAYS * DAY_MS) + ((int64_t)round * interval_ms) + (interval_ms * process / PROCESSES);
    if (!copy_stacks(&decoded.profile, &fleet->tables[process], err))
        return false;
    for (uint64_t row = 0; row < decoded.profile.rows; row++) {
        uint32_t number = stack_number(fleet, process, row);
        uint64_t noise = mix(number, (round * PROCESSES) + process);
        uint64_t rate = 1 + (mix(number, 0) % 100);
        uint64_t size = UINT64_C(16) << (number % 8);
        uint64_t values[FIELD_COUNT] = {(rate * round) + (noise % rate), 0, (noise >> 32) % rate};
        values[FIELD_ALLOC_BYTES] = values[FIELD_ALLOC_OBJECTS] * size;
        values[FIELD_INUSE_BYTES] = values[FIELD_INUSE_OBJECTS] * size;
        if (round + 1 == DAYS * fleet->reports_a_day)
            fleet->allocated_bytes += values[FIELD_ALLOC_BYTES];
        FOR_EACH_FIELD (field, FIELDS_ALLOC | FIELDS_INUSE)
            decoded.profile.columns[field][row] = values[field];
    }
    struct decode_input input = {.bytes = {(const uint8_t *)&round, sizeof round}, .envelope = &envelope};
    return describe(&envelope, process, err) &&
           ingest_prepare_decoded(fleet->store, &input, &decoded, fleet->now_ms, out, err);
}

static bool fill(struct fleet *fleet, struct err *err) {
    if (!commit_in_batches(fleet->store, DAYS * fleet->reports_a_day * PROCESSES, BATCH, prepare, fleet, err))
        return false;
    for (int64_t at_ms = fleet->now_ms; at_ms != TIME_NONE && at_ms < fleet->now_ms + SETTLE_MS;)
        if (!store_maintain(fleet->store, at_ms, &at_ms, err))
            return false;
    return true;
}

int main(int argc, char **argv) {
    struct fleet fleet = {.now_ms = time_now_ms()};
    struct err err;
    if (argc != 4 || !text_to_u64(argv[2], &fleet.reports_a_day, &err) || !text_to_u64(argv[3], &fleet.stacks, &err)) {
        fputs("usage: fleet_month STATE_DIR REPORTS_A_DAY STACKS\n", stderr);
        return 2;
    }
    bool ok = store_open(&(struct store_options){.dir = argv[1]}, &fleet.store, &err) && make_tables(&fleet, &err) &&
              fill(&fleet, &err);
    store_close(fleet.store);
    for (unsigned process = 0; process < PROCESSES; process++)
        stack_table_deinit(&fleet.tables[process]);
    if (ok)
        printf("%" PRIu64 "\n", fleet.allocated_bytes);
    else
        fprintf(stderr, "fleet_month: %s\n", err.msg);
    return !ok;
}
