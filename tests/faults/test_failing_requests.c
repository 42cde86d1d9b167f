/* The Nth allocation or write fails while the daemon serves a request. The request then has its whole effect, or is
 * refused as worth a retry; and the retry gives what the first try would have. */
#include "daemon/snapshots/maker.h"
#include "lib/decode/decode.h"
#include "lib/store/store.h"
#include "lib/symbols/elf_file.h"
#include "lib/symbols/symbols.h"
#include "tests/faults/support/samples.h"
#include "tests/faults/support/sweep.h"

#include <unistd.h>

/* A daemon that has just started has far more to allocate, mostly for preparing SQL. */
enum { COLD_STRIDE = 97 };

struct row {
    struct fault fault;
    enum sample sample;
    const char *command;
    struct param params[4];
    bool cold; /* the daemon is started anew for each N */
};

static struct rig rig;
static size_t descriptors_at_start;

static size_t count_names(const char *path) {
    SCOPED(folder_listing_deinit) struct folder_listing listing = {0};
    struct err err;
    assert_ok(folder_list(path, &listing, &err));
    return listing.names.len;
}

static int start(void **state) {
    (void)state;
    rig = (struct rig){0};
    rig_start(&rig);
    rig_stop(&rig); /* libuv keeps a pipe from its first loop on */
    descriptors_at_start = count_names("/proc/self/fd");
    rig_start(&rig);
    sample_load(&rig);
    return 0;
}

static int verify_and_stop(void **state) {
    (void)state;
    SCOPED(heard_deinit) struct heard verdict = rig_ask(&rig, request_query("verify", &(struct param){0}));
    rig_stop(&rig);
    buf_u8(&verdict.json, 0);
    assert_non_null(strstr((const char *)verdict.json.data, "\"problem_count\":0"));
    assert_int_equal(count_names("/proc/self/fd"), descriptors_at_start);
    return 0;
}

static bool same(struct bytes a, struct bytes b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static bool same_file(const struct heard *a, const struct heard *b) {
    return !a->err.cause && !b->err.cause && same(buf_bytes(&a->file), buf_bytes(&b->file));
}

static struct heard ask_failing(const struct row *row, uint64_t nth, struct buf request, uint64_t *struck) {
    if (row->cold)
        rig_start(&rig);
    fault_arm(row->fault, nth);
    rig_talk(&rig, buf_bytes(&request));
    *struck = fault_disarm();
    buf_deinit(&request);
    struct heard heard = rig_heard(&rig);
    assert_at_nth(*struck || nth > 0, &heard.err);
    assert_at_nth(!heard.err.cause || (*struck && err_is_retryable(heard.err.cause)), &heard.err);
    return heard;
}

static struct heard folded(const char *service) {
    const struct param params[] = {{"service", service}, {"format", "folded"}, {"metric", "alloc_bytes"}, {0}};
    return rig_ask(&rig, request_query("export", params));
}

static void a_dump_counts_once(void **state) {
    const struct row *row = *state;
    struct bytes dump = sample_dump(row->sample);
    SCOPED(heard_deinit) struct heard first = rig_ask(&rig, request_upload("whole", dump));
    SCOPED(heard_deinit) struct heard whole = folded("whole");
    assert_true(whole.file.len > 0);
    FOR_EACH_NTH (row->cold ? COLD_STRIDE : 1) {
        struct short_text service = text_of_count(nth);
        SCOPED(heard_deinit) struct heard heard = ask_failing(row, nth, request_upload(service.s, dump), &struck);
        SCOPED(heard_deinit) struct heard again = rig_ask(&rig, request_upload(service.s, dump));
        SCOPED(heard_deinit) struct heard stored = folded(service.s);
        assert_at_nth(heard.err.cause || heard.receipts == 1, &heard.err);
        assert_at_nth(again.receipts == 1 && again.repeats >= heard.receipts, &again.err);
        assert_at_nth(same_file(&stored, &whole), &heard.err);
    }
}

static bool same_profile(const struct profile *a, const struct profile *b) {
    bool equal = a->rows == b->rows && a->fields == b->fields && a->stacks.locations.len == b->stacks.locations.len;
    FOR_EACH_FIELD (field, a->fields)
        equal = equal && memcmp(a->columns[field], b->columns[field], a->rows * sizeof(uint64_t)) == 0;
    return equal;
}

/* Past the decoder, all formats take the same way. */
static void a_dump_is_decoded_whole(void **state) {
    const struct row *row = *state;
    const struct decode_input input = {.bytes = sample_dump(row->sample), .max_bytes = DECODE_DEFAULT_MAX_BYTES};
    SCOPED(decoded_deinit) struct decoded whole = {0};
    struct err err = {0};
    assert_ok(decode(&input, &whole, &err));
    FOR_EACH_NTH (1) {
        SCOPED(decoded_deinit) struct decoded decoded = {0};
        fault_arm(row->fault, nth);
        bool ok = decode(&input, &decoded, &err);
        struck = fault_disarm();
        assert_at_nth(ok ? nth > 0 && same_profile(&decoded.profile, &whole.profile) : err.cause == ERR_NOMEM, &err);
    }
}

/* The symbolizer then has to run again. */
static void forget_frames(void) {
    struct elf_file program;
    char path[PATH_MAX];
    struct err err;
    assert_ok(elf_file_read_path(SUBJECT_PATH, &program, &err) &&
              path_format(path, &err, "%s/symbols/%s/frames", rig.folder, text_of_build_id(&program.build_id).s));
    assert_int_equal(unlink(path), 0);
}

static void an_answer_is_whole(void **state) {
    const struct row *row = *state;
    SCOPED(heard_deinit) struct heard whole = rig_ask(&rig, request_query(row->command, row->params));
    assert_string_equal(whole.err.msg, "");
    FOR_EACH_NTH (row->cold ? COLD_STRIDE : 1) {
        if (row->cold)
            forget_frames();
        SCOPED(heard_deinit) struct heard heard =
            ask_failing(row, nth, request_query(row->command, row->params), &struck);
        assert_at_nth(heard.err.cause || same_file(&heard, &whole), &heard.err);
        assert_at_nth(heard.err.cause || same(buf_bytes(&heard.json), buf_bytes(&whole.json)), &heard.err);
        if (row->cold || !struck) {
            SCOPED(heard_deinit) struct heard again = rig_ask(&rig, request_query(row->command, row->params));
            assert_at_nth(same_file(&again, &whole), &again.err);
        }
    }
}

static void symbols_are_held_or_not(void **state) {
    const struct row *row = *state;
    SCOPED(heard_deinit) struct heard whole = folded("shop");
    struct elf_file program;
    struct err err;
    assert_ok(elf_file_read_path(SUBJECT_PATH, &program, &err));
    FOR_EACH_NTH (1) {
        assert_ok(symbols_remove(rig.daemon->symbols, &program.build_id, 1, &err));
        SCOPED(heard_deinit) struct heard heard = ask_failing(row, nth, request_symbols(sample_program()), &struck);
        SCOPED(heard_deinit) struct heard again = {0};
        if (heard.err.cause)
            again = rig_ask(&rig, request_symbols(sample_program()));
        SCOPED(heard_deinit) struct heard named = folded("shop");
        assert_at_nth(!again.err.cause, &again.err);
        assert_at_nth(same_file(&named, &whole), &heard.err);
    }
}

static bool holds(const char *path, const struct heard *export) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    struct err err;
    return file_load(path, &content, &err) && same(content.bytes, buf_bytes(&export->file));
}

static void a_snapshot_is_the_old_or_the_new(void **state) {
    const struct row *row = *state;
    const struct task task = {.daemon = rig.daemon, .settings = rig.daemon->settings};
    const struct snapshot_order order = {&task, "shop", &snapshot_formats[SNAPSHOT_MEMPROF], RIG_TIME_MS};
    SCOPED(heard_deinit) struct heard whole = rig_ask(&rig, request_query("export", &(struct param){0}));
    SCOPED(heard_deinit) struct heard old = {0};
    struct snapshot_outcome first = {0};
    char history[PATH_MAX];
    struct err err;
    buf_printf(&old.file, "the last snapshot");
    assert_ok(snapshot_make(&order, &first, &err) &&
              path_format(history, &err, "%s/" HISTORY_FOLDER "/shop", task.settings->snapshot_dir));
    FOR_EACH_NTH (1) {
        struct err failure = {0};
        folder_remove(history);
        assert_ok(file_replace(first.path, buf_bytes(&old.file), &err));
        fault_arm(row->fault, nth);
        bool made = snapshot_make(&order, &(struct snapshot_outcome){0}, &failure);
        struck = fault_disarm();
        assert_at_nth(made || (struck && err_is_retryable(failure.cause)), &failure);
        assert_at_nth(holds(first.path, &whole) || (!made && holds(first.path, &old)), &failure);
        assert_ok(snapshot_make(&order, &(struct snapshot_outcome){0}, &err));
        assert_at_nth(holds(first.path, &whole), &failure);
        assert_at_nth(count_names(history) == 2, &failure); /* the snapshot and its manifest, and no draft */
    }
}

static bool is_healthy(void) {
    SCOPED(heard_deinit) struct heard status = rig_ask(&rig, request_query("status", &(struct param){0}));
    json_auto_t *answer = json_loadb((const char *)status.json.data, status.json.len, 0, NULL);
    assert_true(json_is_boolean(json_object_get(answer, "healthy")));
    return json_is_true(json_object_get(answer, "healthy"));
}

static void a_full_disk_stops_only_what_writes(void **state) {
    const struct row *row = *state;
    struct bytes dump = sample_dump(SAMPLE_GO);
    SCOPED(heard_deinit) struct heard before = folded("shop");
    store_release_memory(rig.daemon->store); /* so that readers have to open the store anew */
    fault_arm(row->fault, 0);
    SCOPED(heard_deinit) struct heard refused = rig_ask(&rig, request_upload("late", dump));
    SCOPED(heard_deinit) struct heard no_symbols = rig_ask(&rig, request_symbols(sample_program()));
    SCOPED(heard_deinit) struct heard during = folded("shop");
    SCOPED(heard_deinit) struct heard top = rig_ask(&rig, request_query("top", &(struct param){0}));
    bool was_healthy = is_healthy();
    fault_disarm();
    assert_string_equal(refused.err.msg, "the store's disk is full; retry when there is room");
    assert_true(err_is_retryable(refused.err.cause) && refused.receipts == 0 && !was_healthy);
    assert_true(err_is_retryable(no_symbols.err.cause) && strstr(no_symbols.err.msg, strerror(ENOSPC)));
    assert_string_equal(during.err.msg, "");
    assert_true(same_file(&during, &before) && !top.err.cause);
    SCOPED(heard_deinit) struct heard taken = rig_ask(&rig, request_upload("late", dump));
    assert_true(taken.receipts == 1 && taken.repeats == 0 && is_healthy());
}

#define ROW(title, function, ...)                                                                                      \
    {                                                                                                                  \
        title, function, start, verify_and_stop, &(struct row) {                                                       \
            __VA_ARGS__                                                                                                \
        }                                                                                                              \
    }
#define EVERY_FAULT(title, function, ...)                                                                              \
    ROW(title ", one allocation", function, ONE_ALLOCATION, __VA_ARGS__),                                              \
        ROW(title ", all allocations", function, ALL_ALLOCATIONS, __VA_ARGS__),                                        \
        ROW(title ", one write", function, ONE_WRITE, __VA_ARGS__),                                                    \
        ROW(title ", a full disk", function, FULL_DISK, __VA_ARGS__)
#define DECODE(name)                                                                                                   \
    TEST_ROW("decode " #name, a_dump_is_decoded_whole, struct row, ONE_ALLOCATION, .sample = SAMPLE_##name)
#define EXPORT(format)                                                                                                 \
    ROW("export " format ", one allocation", an_answer_is_whole, ONE_ALLOCATION, .command = "export",                  \
        {{"format", format}}),                                                                                         \
        ROW("export " format ", one write", an_answer_is_whole, ONE_WRITE, .command = "export", {{"format", format}})
#define QUERY(name, ...) ROW(name, an_answer_is_whole, ONE_ALLOCATION, .command = name, {__VA_ARGS__})

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        EVERY_FAULT("ingest RAW", a_dump_counts_once, .sample = SAMPLE_RAW),
        ROW("ingest after a start", a_dump_counts_once, ONE_ALLOCATION, .cold = true),
        DECODE(JEMALLOC),
        DECODE(GPERFTOOLS),
        DECODE(GO),
        DECODE(INDEXED),
        DECODE(INDEXED_4),
        DECODE(YAML),
        DECODE(COMPACT),
        DECODE(PPROF),
        EVERY_FAULT("symbols", symbols_are_held_or_not, .cold = false),
        EVERY_FAULT("export memprof", an_answer_is_whole, .command = "export"),
        EXPORT("pprof"),
        EXPORT("folded"),
        EXPORT("yaml"),
        EXPORT("compact"),
        EXPORT("html"),
        ROW("export after a start", an_answer_is_whole, ONE_ALLOCATION, .command = "export", .cold = true),
        QUERY("top", {"where", "zone=~n.*h"}, {"focus", "s.ip|pack"}),
        QUERY("cold", {0}),
        QUERY("series", {"by", "zone"}),
        QUERY("services", {0}),
        QUERY("labels", {0}),
        QUERY("profiles", {0}),
        EVERY_FAULT("snapshot", a_snapshot_is_the_old_or_the_new, .cold = false),
        ROW("a full disk", a_full_disk_stops_only_what_writes, FULL_DISK, .cold = false),
        ROW("a used-up quota", a_full_disk_stops_only_what_writes, {EDQUOT, true}, .cold = false),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
