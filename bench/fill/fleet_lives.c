/* Fills a store with processes of one service, as the sampler would report them once a minute. Their stacks hold a
 * level heap with sampling noise, and in the oldest process alone one of them leaks. */
#include "bench/fill/batches.h"
#include "lib/store/store.h"

#include <inttypes.h>

enum { STACKS = 50, BATCH = 500, SAMPLE_KIB = 512, NAME_BYTES = 32 };

struct lives {
    struct store *store;
    uint64_t processes, reports;
    int64_t now_ms;
};

/* The number of heads in twice as many tosses as the mean. Stacks range from one sample to 32. */
static uint64_t samples_of(uint64_t stack, uint64_t report) {
    uint64_t tosses = UINT64_C(2) << (stack % 6);
    return (uint64_t)__builtin_popcountll(hash_integer((report * STACKS) + stack + 1) >> (64 - tosses));
}

static bool add_stacks(const struct lives *lives, uint64_t report, struct profile *profile, struct err *err) {
    for (uint64_t stack = 0; stack < STACKS; stack++) {
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "handle_%" PRIu64, stack);
        struct location location = {.kind = LOCATION_NAMED, .module = ID_NONE, .function = name};
        uint64_t samples = samples_of(stack, report) + (report < lives->reports && !stack ? 20 * report : 0);
        const uint64_t values[FIELD_COUNT] = {[FIELD_INUSE_OBJECTS] = samples * SAMPLE_KIB,
                                              [FIELD_INUSE_BYTES] = samples * SAMPLE_KIB * 1024,
                                              [FIELD_INUSE_VARIANCE] = samples * SAMPLE_KIB * SAMPLE_KIB};
        uint32_t id;
        if (!stack_table_add_location(&profile->stacks, &location, &id, err) ||
            !profile_add(profile, (struct stack){&id, 1}, FIELDS_INUSE | FIELD_BIT(FIELD_INUSE_VARIANCE), values, err))
            return false;
    }
    return true;
}

/* A process starts every second. */
static bool prepare(void *context, uint64_t report, struct pending_dump **out, struct err *err) {
    const struct lives *lives = context;
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    SCOPED(decoded_deinit) struct decoded decoded = {.source = SOURCE_SAMPLER};
    uint64_t process = report / lives->reports, minutes_left = lives->reports - (report % lives->reports);
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "web/%" PRIu64, process);
    envelope.interval_ms = MINUTE_MS;
    envelope.time_ms =
        lives->now_ms - (int64_t)(((lives->processes - process) * SECOND_MS) + (minutes_left * MINUTE_MS));
    struct decode_input input = {.bytes = {(const uint8_t *)&report, sizeof report}, .envelope = &envelope};
    return envelope_set_service(&envelope, "shop", err) && envelope_set_process(&envelope, name, err) &&
           add_stacks(lives, report, &decoded.profile, err) &&
           ingest_prepare_decoded(lives->store, &input, &decoded, lives->now_ms, out, err);
}

int main(int argc, char **argv) {
    struct lives lives = {.now_ms = time_now_ms()};
    struct err err;
    if (argc != 4 || !text_to_u64(argv[2], &lives.processes, &err) || !text_to_u64(argv[3], &lives.reports, &err)) {
        fputs("usage: fleet_lives STATE_DIR PROCESSES REPORTS_OF_EACH\n", stderr);
        return 2;
    }
    bool ok = store_open(&(struct store_options){.dir = argv[1]}, &lives.store, &err) &&
              commit_in_batches(lives.store, lives.processes * lives.reports, BATCH, prepare, &lives, &err);
    store_close(lives.store);
    if (!ok)
        fprintf(stderr, "fleet_lives: %s\n", err.msg);
    return !ok;
}
