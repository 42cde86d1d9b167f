/* One record of a JetStream stream, applied to a whole daemon as an aggregator does. The input is a byte of options,
 * and then a Record message or what its body holds. */
#include "daemon/cluster/nats/apply.h"
#include "lib/fleet/deletion.h"
#include "tests/faults/support/samples.h"
#include "tests/fuzz/fuzz.h"

enum { SYMBOLS = 1, CONTENT = 2 };

static struct rig rig;

static struct buf record_around(struct bytes content) {
    SCOPED(buf_deinit) struct buf body = fuzz_compress(content);
    Memprofd__Record record = MEMPROFD__RECORD__INIT;
    record.rest = (ProtobufCBinaryData){body.len, body.data};
    record.size = content.len;
    record.name = "subject";
    struct buf message = {0};
    assert_non_null(buf_room(&message, memprofd__record__get_packed_size(&record)));
    message.len = memprofd__record__pack(&record, message.data);
    return message;
}

static void seed(uint8_t options, struct bytes content) {
    SCOPED(buf_deinit) struct buf message = record_around(content);
    fuzz_seed_after(options, buf_bytes(&message));
    fuzz_seed_after(options | CONTENT, content);
}

static void seed_delete(void) {
    SCOPED(deletion_list_deinit) deletion_list list = {0};
    SCOPED(selection_deinit) struct selection selection = SELECTION_INIT;
    Memprofd__Record record = MEMPROFD__RECORD__INIT;
    uint8_t message[256];
    struct err err;
    assert_ok(selection_add_where(&selection, "zone=~n.*", &err) &&
              deletion_list_add(&list, NULL, &selection, "shop", &err));
    record.deletion = (ProtobufCBinaryData){list.at[0].encoded.len, list.at[0].encoded.data};
    fuzz_seed_after(0, (struct bytes){message, memprofd__record__pack(&record, message)});
}

void fuzz_make_seeds(void) {
    rig_start(&rig);
    for (enum sample sample = SAMPLE_RAW; sample <= SAMPLE_JEMALLOC; sample++) {
        SCOPED(buf_deinit) struct buf content = fuzz_packed_content(sample_dump(sample));
        seed(0, buf_bytes(&content));
    }
    seed_delete();
    /* A whole program would start the symbolizer for most inputs; fuzz_elf covers that. */
    seed(SYMBOLS, (struct bytes){sample_program().data, 256});
}

struct work {
    struct applying applying;
    void (*apply)(const struct applying *applying);
};

static void run(void *context) {
    const struct work *work = context;
    work->apply(&work->applying);
}

static void apply(uint8_t options, struct arrival *arrival) {
    struct work work;
    struct runner runner = {.name = "consume", .run = run, .context = &work};
    struct err err;
    work = (struct work){{.runner = &runner, .settings = rig.daemon->settings, .arrivals = arrival, .count = 1},
                         options & SYMBOLS ? apply_symbols : apply_profiles};
    assert_ok(runner_start(&runner, rig.daemon, &err));
    uv_run(&rig.daemon->loop, UV_RUN_DEFAULT);
    runner_join(&runner);
    uv_close((uv_handle_t *)&runner.alive, NULL);
    uv_run(&rig.daemon->loop, UV_RUN_DEFAULT);
}

void fuzz_one(struct bytes input) {
    uint8_t options = fuzz_take_byte(&input);
    SCOPED(buf_deinit) struct buf made = options & CONTENT ? record_around(input) : (struct buf){0};
    struct bytes message = options & CONTENT ? buf_bytes(&made) : input;
    SCOPED(arrival_deinit) struct arrival arrival = {
        .time_ns = RIG_TIME_MS * NS_PER_MS, .record = memprofd__record__unpack(NULL, message.len, message.data)};
    /* Pieces need a broker. */
    if (!arrival.record || arrival.record->n_pieces > 0)
        return;
    apply(options, &arrival);
    if (arrival_blocks(&arrival))
        fail_with_err("the record blocks its stream", &arrival.err, __FILE__, __LINE__);
    fuzz_outcome(!arrival.err.cause, &arrival.err);
}
