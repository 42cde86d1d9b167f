#include "daemon/cluster/nats/apply.h"
#include "lib/cluster/packed_dump.h"
#include "lib/fleet/deletion.h"
#include "lib/store/ingest/ingest.h"
#include "lib/wire/wire.h"

#include <zstd.h>

struct decode_task {
    const struct applying *applying;
    struct arrival *arrival;
    struct buf packed;
    struct packed_dump unpacked; /* which `pending` borrows until the commit */
    struct pending_dump *pending;
    uint64_t dump_bytes;
};

static bool collect(void *context, struct bytes part, struct err *err) {
    struct decode_task *task = context;
    uint64_t max_bytes = task->applying->settings->max_dump_bytes;
    if (task->packed.len > ZSTD_compressBound(max_bytes + WIRE_MAX_MESSAGE_BYTES))
        return decode_too_large(ERR_NO_OFFSET, max_bytes, err);
    buf_append(&task->packed, part.data, part.len);
    return buf_ok(&task->packed, err);
}

static bool fetch_and_prepare(struct decode_task *task, struct err *err) {
    const struct applying *applying = task->applying;
    uint64_t max_bytes = applying->settings->max_dump_bytes;
    struct packed_dump *unpacked = &task->unpacked;
    if (!record_read_body(applying->broker, STREAM_PROFILES, task->arrival->record, &applying->runner->stopping,
                          collect, task, err) ||
        !packed_dump_read(buf_bytes(&task->packed), max_bytes, unpacked, err))
        return false;
    /* Collectors give a time. For any other publisher, replicas must still agree on one. */
    if (unpacked->envelope.file_time_ms == TIME_NONE)
        unpacked->envelope.file_time_ms = task->arrival->time_ns / NS_PER_MS;
    task->dump_bytes = unpacked->dump.len;
    struct decode_input input = {.bytes = unpacked->dump, .envelope = &unpacked->envelope, .max_bytes = max_bytes};
    return ingest_prepare(applying->runner->daemon->store, &input, time_now_ms(), &task->pending, err) ||
           err_prefix(err, "a dump of %s", unpacked->envelope.service);
}

static void prepare(void *item) {
    struct decode_task *task = item;
    struct err err;
    if (!task->arrival->err.cause && !fetch_and_prepare(task, &err)) {
        task->arrival->err = err;
        task->pending = NULL;
    }
    buf_deinit(&task->packed);
}

struct apply_counts {
    struct daemon *daemon;
    uint64_t stored, repeated, dump_bytes;
    const struct err *trouble;
};

static void announce(void *context) {
    const struct apply_counts *tally = context;
    struct counters *counters = &tally->daemon->counters;
    counters->commits++;
    counters->dumps_stored += tally->stored;
    counters->dumps_repeated += tally->repeated;
    counters->dump_bytes += tally->dump_bytes;
    if (tally->stored || tally->trouble) {
        daemon_note_write(tally->daemon, tally->trouble);
        daemon_changed(tally->daemon);
    }
}

static void commit(struct runner *runner, struct decode_task *tasks, size_t count) {
    struct pending_dump *pending[CONSUMER_WINDOW];
    struct decode_task *owners[CONSUMER_WINDOW];
    size_t ready = 0;
    for (size_t i = 0; i < count && !arrival_blocks(tasks[i].arrival); i++) {
        owners[ready] = &tasks[i];
        pending[ready] = tasks[i].pending;
        ready += tasks[i].pending != NULL;
    }
    if (ready == 0)
        return;
    ingest_commit(runner->daemon->store, pending, ready);
    struct apply_counts tally = {.daemon = runner->daemon};
    for (size_t i = 0; i < ready; i++) {
        struct arrival *arrival = owners[i]->arrival;
        struct receipt receipt;
        if (!ingest_outcome(pending[i], &receipt, &arrival->err)) {
            if (arrival_blocks(arrival))
                tally.trouble = &arrival->err;
        } else if (receipt.repeat) {
            tally.repeated++;
        } else {
            tally.stored++;
            tally.dump_bytes += owners[i]->dump_bytes;
        }
    }
    runner_call(runner, announce, &tally);
}

static void apply_dumps(const struct applying *applying) {
    struct decode_task tasks[CONSUMER_WINDOW];
    for (size_t i = 0; i < applying->count; i++)
        tasks[i] =
            (struct decode_task){.applying = applying, .arrival = &applying->arrivals[i], .unpacked = PACKED_DUMP_INIT};
    if (runner_share_out(applying->runner, POOL_DECODE, prepare, tasks, applying->count, sizeof *tasks,
                         &applying->arrivals[0].err))
        commit(applying->runner, tasks, applying->count);
    for (size_t i = 0; i < applying->count; i++) {
        pending_dump_destroy(tasks[i].pending);
        packed_dump_deinit(&tasks[i].unpacked);
    }
}

static bool is_delete(const struct arrival *arrival) {
    return !arrival->err.cause && arrival->record->deletion.len > 0;
}

static void announce_delete(void *daemon) {
    daemon_changed(daemon);
}

static void apply_delete(struct runner *runner, struct arrival *arrival) {
    const ProtobufCBinaryData *deletion = &arrival->record->deletion;
    struct err err;
    if (deletion_apply(runner->daemon->store, (struct bytes){deletion->data, deletion->len}, &err))
        runner_call(runner, announce_delete, runner->daemon);
    else
        arrival->err = err;
}

/* A delete comes after all dumps before it, and before those after it. */
void apply_profiles(const struct applying *applying) {
    struct arrival *end = applying->arrivals + applying->count;
    for (struct applying run = *applying; run.arrivals < end; run.arrivals += run.count) {
        for (run.count = 0; run.arrivals + run.count < end && !is_delete(&run.arrivals[run.count]);)
            run.count++;
        if (run.count > 0)
            apply_dumps(&run);
        else
            apply_delete(run.runner, &run.arrivals[run.count++]);
        for (size_t i = 0; i < run.count; i++)
            if (arrival_blocks(&run.arrivals[i]))
                return;
    }
}
