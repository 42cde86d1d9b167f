#include "lib/base/file.h"
#include "lib/commands/common/query.h"
#include "lib/store/ingest/ingest.h"
#include "tests/unit/support/check.h"

enum { REPORTS = 4 };
#define NOW_MS (20000 * DAY_MS)

struct asking {
    const char *command;
    struct param params[3];
};

struct world {
    struct store *store;
    struct symbols *symbols;
};

static struct world world;

static void push_report(int number) {
    struct err err;
    char text[256];
    snprintf(text, sizeof text,
             "heap profile: 1: %d [1: %d] @ heap/2\n1: %d [1: %d] @ 0x11 0x21\n\n# runtime.MemStats\n", number, number,
             number, number);
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    envelope.time_ms = NOW_MS - HOUR_MS + (number * MINUTE_MS);
    assert_ok(envelope_set_service(&envelope, "shop", &err) && envelope_set_process(&envelope, "p", &err) &&
              envelope_add_label(&envelope, "zone", "a", &err));
    const struct decode_input input = {bytes_of(text), &envelope, .max_bytes = DECODE_DEFAULT_MAX_BYTES};
    struct pending_dump *dump;
    assert_ok(ingest_prepare(world.store, &input, NOW_MS, &dump, &err));
    ingest_commit(world.store, &dump, 1);
    assert_ok(ingest_outcome(dump, &(struct receipt){0}, &err));
    pending_dump_destroy(dump);
}

static int open_world(void **state) {
    (void)state;
    struct err err;
    assert_ok(store_open(&(struct store_options){.dir = scratch_folder()}, &world.store, &err));
    assert_ok(symbols_open(&(struct symbols_options){0}, &world.symbols, &err));
    for (int number = 1; number <= REPORTS; number++)
        push_report(number);
    return 0;
}

static int close_world(void **state) {
    (void)state;
    symbols_close(world.symbols);
    store_close(world.store);
    return 0;
}

static bool ask(const struct asking *row, unsigned rights, bool gone, json_t **answer, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    for (const struct param *param = row->params; param->name; param++)
        assert_true(params_add(&params, param->name, param->value, err));
    SCOPED(stream_scoped) FILE *body = fopen("/dev/null", "w");
    const atomic_bool cancelled = gone;
    const struct query query = {.params = &params,
                                .rights = rights,
                                .store = world.store,
                                .symbols = world.symbols,
                                .now_ms = NOW_MS,
                                .cancelled = &cancelled,
                                .body = body};
    return query_run(row->command, &query, answer, err);
}

static size_t allocations_until_failure;

static void *allocate_or_fail(size_t bytes) {
    return allocations_until_failure-- == 0 ? NULL : malloc(bytes);
}

static void answers_wholly_or_not_at_all(void **state) {
    const struct asking *row = *state;
    const unsigned rights = RIGHT_READ | RIGHT_ADMIN;
    struct err err;
    json_auto_t *whole = NULL;
    assert_refused(ask(row, RIGHT_SEND, false, &whole, &err), ERR_DENIED, "right");
    assert_refused(ask(row, rights, true, &whole, &err), ERR_CANCELLED, "");
    assert_ok(ask(row, rights, false, &whole, &err));
    assert_true(json_u64_at(json_object_get(whole, "selection"), "profiles") > 0);
    for (size_t nth = 0, failed = true; failed; nth++) {
        json_auto_t *answer = NULL;
        allocations_until_failure = nth;
        json_set_alloc_funcs(allocate_or_fail, free);
        bool answered = ask(row, rights, false, &answer, &err);
        json_set_alloc_funcs(malloc, free);
        failed = allocations_until_failure > nth;
        assert_true(answered ? json_equal(answer, whole) : err.cause == ERR_NOMEM);
    }
}

#define ROW(title, ...) TEST_ROW(title, answers_wholly_or_not_at_all, struct asking, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        ROW("top by stack", "top", {{"by", "stack"}}),
        ROW("top by label", "top", {{"by", "label:zone"}, {"focus", "0x"}}),
        ROW("series", "series", {{"step", "1m"}}),
        ROW("diff", "diff", {{"profile", "last"}}),
        ROW("leaks", "leaks", {{0}}),
        ROW("services", "services", {{0}}),
        ROW("labels", "labels", {{0}}),
        ROW("processes", "processes", {{0}}),
        ROW("profiles", "profiles", {{0}}),
        ROW("folded", "export", {{"format", "folded"}}),
        ROW("pprof", "export", {{"format", "pprof"}}),
        ROW("delete", "delete", {{"service", "shop"}, {"dry-run", ""}}),
    };
    return cmocka_run_group_tests(tests, open_world, close_world);
}
