#include "daemon/ingest/pipeline.h"

#include "daemon/ingest/exit_file.h"
#include "lib/decode/decompress.h"
#include "lib/symbols/symbols.h"
#include "lib/wire/wire.h"

/* A compressed dump can be far larger once decoded, so the budget alone does not bound those that wait for the writer.
 */
enum { MAX_DECODED_DUMPS = 128 };
/* Waking a worker costs more than decoding a small dump, so the writer prepares up to so much for each commit itself.
 * That takes it about as long as the sync. */
enum { WRITER_PREPARES_BYTES = 512 << 10 };

struct pipeline {
    struct daemon *daemon;
    STAILQ_HEAD(, dump) to_prepare, to_commit;
    size_t decoded;          /* from the start of a dump's preparation until it is destroyed */
    size_t unprepared_bytes; /* of the dumps that are left to the writer, since its last batch began */
    struct work_item start, commit;
    bool busy; /* with either job */
    struct dump *batch[MAX_DECODED_DUMPS];
    size_t batch_len;
};

static void prepare(void *context) {
    struct dump *dump = context;
    struct decode_input input = {
        .bytes = buf_bytes(&dump->claim.memory), .envelope = &dump->envelope, .max_bytes = dump->max_bytes};
    SCOPED(envelope_deinit) struct envelope agents = ENVELOPE_INIT;
    if (!exit_file_unwrap(&input, &dump->claim.memory, &agents, &dump->err) ||
        !ingest_prepare(dump->daemon->store, &input, time_now_ms(), &dump->pending, &dump->err)) {
        dump->pending = NULL;
        dump->is_passed_over =
            dump->passes_over_others && dump->err.cause == ERR_UNSUPPORTED && decode_is_other_kind(&input);
    } else if (dump->daemon->spool &&
               !spool_draft_create(dump->daemon->spool, input.envelope, input.bytes, &dump->draft, &dump->err)) {
        pending_dump_destroy(dump->pending);
        dump->pending = NULL;
    }
}

static void prepared(void *context) {
    struct dump *dump = context;
    dump->state = dump->pending ? DUMP_READY : DUMP_REFUSED;
    dump->moved(dump->context);
}

/* The size of a compressed dump tells nothing, and a raw one may have others after it that its refusal must stop. */
static bool is_left_to_writer(const struct pipeline *pipeline, const struct dump *dump) {
    struct bytes bytes = buf_bytes(&dump->claim.memory);
    return pipeline->unprepared_bytes + bytes.len <= WRITER_PREPARES_BYTES && !pipeline->daemon->spool &&
           !decompress_recognizes(bytes) && !decode_is_raw_memprof(bytes);
}

/* In order, so that a dump never holds a place that one before it in its file needs. */
static void start_preparing(struct pipeline *pipeline) {
    for (struct dump *dump; pipeline->decoded < MAX_DECODED_DUMPS && (dump = STAILQ_FIRST(&pipeline->to_prepare));) {
        STAILQ_REMOVE_HEAD(&pipeline->to_prepare, in_queue);
        pipeline->decoded++;
        if (is_left_to_writer(pipeline, dump)) {
            pipeline->unprepared_bytes += dump->claim.memory.len;
            dump->state = DUMP_READY;
            dump->moved(dump->context);
        } else {
            dump->job = (struct work_item){.run = prepare, .done = prepared, .context = dump};
            workers_submit(pipeline->daemon->workers, POOL_DECODE, &dump->job);
        }
    }
}

void dump_prepare(struct dump *dump) {
    budget_seal(dump->daemon->budget, &dump->claim);
    if (dump->envelope.file_time_ms == TIME_NONE)
        dump->envelope.file_time_ms = time_now_ms();
    dump->state = DUMP_PREPARING;
    STAILQ_INSERT_TAIL(&dump->daemon->pipeline->to_prepare, dump, in_queue);
    start_preparing(dump->daemon->pipeline);
}

static bool list_wanted_symbols(struct dump *dump, struct err *err) {
    const struct receipt *receipt = &dump->receipt;
    if (!vec_reserve(&dump->wanted, receipt->build_id_count) ||
        !vec_reserve(&dump->wanted_pointers, receipt->build_id_count))
        return err_nomem(err);
    for (size_t i = 0; i < receipt->build_id_count; i++) {
        const struct build_id *id = &receipt->build_ids[i];
        enum symbol_quality held = SOURCE_BIT(receipt->source) & SOURCES_MEMPROF
                                       ? symbols_quality(dump->daemon->symbols, id)
                                       : symbols_quality_for_offsets(dump->daemon->symbols, id);
        if (held == SYMBOLS_DWARF)
            continue;
        Memprofd__WantedSymbols *wanted = &dump->wanted.at[dump->wanted.len++];
        memprofd__wanted_symbols__init(wanted);
        wanted->build_id = wire_build_id(id);
        wanted->held = (Memprofd__WantedSymbols__Quality)held;
        dump->wanted_pointers.at[dump->wanted_pointers.len++] = wanted;
    }
    return true;
}

/* Refuses the dumps at the end of the batch for which the spool has no room, and returns how many are left. */
static size_t admit_to_spool(struct spool *spool, struct dump *const *batch, size_t count) {
    struct spool_draft *drafts[MAX_DECODED_DUMPS] = {0};
    struct err full;
    for (size_t i = 0; i < count; i++)
        drafts[i] = batch[i]->draft;
    size_t admitted = spool_admit(spool, drafts, count, &full);
    for (size_t i = admitted; i < count; i++)
        batch[i]->err = full;
    return admitted;
}

/* Repeats too: their first arrival may have got no further than the store. */
static void add_to_spool(struct spool *spool, struct dump *const *batch, size_t count) {
    struct spool_draft *drafts[MAX_DECODED_DUMPS];
    size_t stored = 0;
    struct err err;
    for (size_t i = 0; i < count; i++)
        if (!batch[i]->err.cause)
            drafts[stored++] = batch[i]->draft;
    if (stored == 0 || spool_add(spool, drafts, stored, time_now_ms(), &err))
        return;
    for (size_t i = 0; i < count; i++)
        if (!batch[i]->err.cause)
            batch[i]->err = err;
}

/* Every dump passes here before it is acknowledged. */
static void commit_batch(void *context) {
    struct pipeline *pipeline = context;
    struct spool *spool = pipeline->daemon->spool;
    size_t count = spool ? admit_to_spool(spool, pipeline->batch, pipeline->batch_len) : pipeline->batch_len;
    struct pending_dump *pending[MAX_DECODED_DUMPS];
    size_t pending_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct dump *dump = pipeline->batch[i];
        if (!dump->pending)
            prepare(dump);
        if (dump->pending)
            pending[pending_count++] = dump->pending;
    }
    if (pending_count == 0)
        return;
    ingest_commit(pipeline->daemon->store, pending, pending_count);
    for (size_t i = 0; i < count; i++) {
        struct dump *dump = pipeline->batch[i];
        if (dump->pending && ingest_outcome(dump->pending, &dump->receipt, &dump->err) &&
            list_wanted_symbols(dump, &dump->err))
            dump->err.cause = 0;
    }
    if (spool)
        add_to_spool(spool, pipeline->batch, count);
}

static void start_batch(void *context) {
    struct pipeline *pipeline = context;
    pipeline->batch_len = pipeline->unprepared_bytes = 0;
    while (!STAILQ_EMPTY(&pipeline->to_commit)) {
        pipeline->batch[pipeline->batch_len++] = STAILQ_FIRST(&pipeline->to_commit);
        STAILQ_REMOVE_HEAD(&pipeline->to_commit, in_queue);
    }
    pipeline->busy = pipeline->batch_len > 0;
    if (pipeline->busy)
        workers_submit(pipeline->daemon->workers, POOL_COMMIT, &pipeline->commit);
}

static void batch_committed(void *context) {
    struct pipeline *pipeline = context;
    struct daemon *daemon = pipeline->daemon;
    uint64_t stored_before = daemon->counters.dumps_stored;
    daemon->counters.commits++;
    for (size_t i = 0; i < pipeline->batch_len; i++) {
        struct dump *dump = pipeline->batch[i];
        dump->state = dump->err.cause ? DUMP_REFUSED : DUMP_STORED;
        if (dump->state == DUMP_REFUSED) {
            daemon_note_write(daemon, &dump->err);
        } else if (dump->receipt.repeat) {
            daemon->counters.dumps_repeated++;
        } else {
            daemon->counters.dumps_stored++;
            daemon->counters.dump_bytes += dump->claim.memory.len;
            daemon_note_write(daemon, NULL);
        }
        dump->moved(dump->context);
    }
    /* After a failed write too: upkeep may be able to make room. A repeat is news to a forwarder. */
    if (daemon->counters.dumps_stored > stored_before || daemon->store_trouble.cause || daemon->spool)
        daemon_changed(daemon);
    start_batch(pipeline);
}

void dump_commit(struct dump *dump) {
    struct pipeline *pipeline = dump->daemon->pipeline;
    dump->state = DUMP_COMMITTING;
    STAILQ_INSERT_TAIL(&pipeline->to_commit, dump, in_queue);
    if (pipeline->busy)
        return;
    /* Not at once, so that the others that became ready in this turn of the loop share the sync. */
    pipeline->busy = true;
    workers_post(dump->daemon->workers, &pipeline->start);
}

Memprofd__Receipt dump_receipt(const struct dump *dump) {
    Memprofd__Receipt receipt = MEMPROFD__RECEIPT__INIT;
    receipt.position = dump->envelope.position;
    receipt.size = dump->claim.memory.len;
    receipt.profile_id = dump->receipt.profile_id;
    receipt.repeat = dump->receipt.repeat;
    receipt.format = (char *)source_name(dump->receipt.source);
    receipt.stacks = dump->receipt.stacks;
    if (dump->receipt.note)
        receipt.note = (char *)dump->receipt.note;
    receipt.n_wanted = dump->wanted_pointers.len;
    receipt.wanted = dump->wanted_pointers.at;
    return receipt;
}

void dump_destroy(struct dump *dump) {
    if (!dump)
        return;
    budget_return(dump->daemon->budget, &dump->claim);
    pending_dump_destroy(dump->pending);
    spool_draft_destroy(dump->draft);
    if (dump->state != DUMP_ARRIVING) {
        dump->daemon->pipeline->decoded--;
        start_preparing(dump->daemon->pipeline);
    }
    vec_deinit(&dump->wanted);
    vec_deinit(&dump->wanted_pointers);
    free(dump);
}

static bool pipeline_start(struct daemon *daemon, void **self, struct err *err) {
    struct pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline)
        return err_nomem(err);
    pipeline->daemon = daemon;
    STAILQ_INIT(&pipeline->to_prepare);
    STAILQ_INIT(&pipeline->to_commit);
    pipeline->start = (struct work_item){.done = start_batch, .context = pipeline};
    pipeline->commit = (struct work_item){.run = commit_batch, .done = batch_committed, .context = pipeline};
    *self = daemon->pipeline = pipeline;
    return true;
}

const struct daemon_part part_ingest = {.start = pipeline_start, .destroy = free};
