/* Cuts a stream into dumps as it arrives, and takes them through the pipeline in the file's order. */
#include "daemon/ingest/pipeline.h"
#include "daemon/ingest/upload_kind.h"
#include "daemon/log.h"

#include <sys/param.h>

enum { MAX_DUMPS_IN_FLIGHT = 256, FIRST_GUESS_BYTES = 256 << 10 };

struct dump_upload {
    struct upload base;
    struct envelope envelope;
    uint64_t max_bytes;
    bool passes_over_others;

    uint8_t head[DECODE_HEAD_BYTES]; /* the start of the next dump, until it has memory of its own */
    size_t head_len;
    struct dump *arriving;
    uint64_t arriving_bytes; /* or DECODE_TO_THE_END */

    STAILQ_HEAD(, dump) in_flight;
    size_t in_flight_count;
    bool refused; /* a dump was, so those after it are dropped */
};

static void wake(void *context) {
    upload_wake(context);
}

static void evict(void *context) {
    struct upload *upload = context;
    if (!upload_is_open(upload))
        return;
    err_fill(&upload->err, ERR_UNAVAILABLE, ERR_NO_OFFSET,
             "the dump came too slowly while other senders waited for its memory (memory-budget)");
    upload_fail(upload);
}

static uint64_t next_position(const struct dump_upload *upload) {
    return upload->envelope.position + upload->base.whole;
}

/* Makes an offset within a dump one within its file. */
static bool place_error(struct err *err, uint64_t dump_position) {
    if (err->offset != ERR_NO_OFFSET)
        err->offset += dump_position;
    return false;
}

static bool begin_dump(struct dump_upload *upload, struct err *err) {
    struct bytes head = {upload->head, upload->head_len};
    if (!decode_measure(head, upload->base.whole > 0, upload->max_bytes, &upload->arriving_bytes, err))
        return place_error(err, next_position(upload));
    if (upload->envelope.paired)
        upload->arriving_bytes = DECODE_TO_THE_END;
    if (upload->arriving_bytes == DECODE_TO_THE_END && upload->base.size > upload->max_bytes)
        return decode_too_large(next_position(upload), upload->max_bytes, err);
    struct dump *dump = malloc(sizeof *dump);
    if (!dump)
        return err_nomem(err);
    *dump = (struct dump){.daemon = upload->base.daemon,
                          .moved = wake,
                          .context = upload,
                          .claim = {.granted = wake, .evicted = evict, .context = upload},
                          .envelope = upload->envelope,
                          .max_bytes = upload->max_bytes,
                          .passes_over_others = upload->passes_over_others};
    dump->envelope.position = next_position(upload);
    upload->arriving = dump;
    return true;
}

static bool finish_dump(struct dump_upload *upload, struct err *err) {
    struct dump *dump = upload->arriving;
    /* A dump that ends within its head never asked for memory. */
    if (upload->head_len > 0)
        buf_append(&dump->claim.memory, upload->head, upload->head_len);
    if (!buf_ok(&dump->claim.memory, err))
        return false;
    upload->arriving = NULL;
    upload->head_len = 0;
    upload->base.whole = upload->base.received;
    STAILQ_INSERT_TAIL(&upload->in_flight, dump, in_upload);
    upload->in_flight_count++;
    dump_prepare(dump);
    return true;
}

static size_t bytes_to_claim(const struct dump_upload *upload) {
    if (upload->arriving_bytes != DECODE_TO_THE_END)
        return upload->arriving_bytes;
    if (upload->base.size)
        return upload->base.size;
    /* One byte past the limit tells a dump that is too large from one that just fits. */
    return MIN(MAX(FIRST_GUESS_BYTES, 2 * upload->base.received), upload->max_bytes + 1);
}

static bool dumps_room(struct upload *base, struct room *out, struct err *err) {
    struct dump_upload *upload = (struct dump_upload *)base;
    if (!upload->arriving) {
        if (upload->in_flight_count < MAX_DUMPS_IN_FLIGHT)
            *out = (struct room){upload->head + upload->head_len, sizeof upload->head - upload->head_len};
        return true;
    }
    struct claim *claim = &upload->arriving->claim;
    if (!budget_claim(base->daemon->budget, claim, bytes_to_claim(upload), err))
        return false;
    if (claim->state == CLAIM_WAITING)
        return true;
    memcpy(claim->memory.data, upload->head, upload->head_len);
    claim->memory.len += upload->head_len;
    upload->head_len = 0;
    *out = (struct room){claim->memory.data + claim->memory.len, claim->bytes - claim->memory.len};
    return true;
}

static bool dumps_wrote(struct upload *base, size_t len, struct err *err) {
    struct dump_upload *upload = (struct dump_upload *)base;
    if (upload->arriving) {
        upload->arriving->claim.memory.len += len;
    } else {
        upload->head_len += len;
        if (upload->head_len < sizeof upload->head)
            return true;
        if (!begin_dump(upload, err))
            return false;
    }
    uint64_t arrived = base->received - base->whole;
    if (arrived > upload->max_bytes)
        return decode_too_large(next_position(upload), upload->max_bytes, err);
    return arrived < upload->arriving_bytes || finish_dump(upload, err);
}

/* What is left goes to the decoder even if it is cut short, as that can best say what is missing. */
static bool dumps_end(struct upload *base, struct err *err) {
    struct dump_upload *upload = (struct dump_upload *)base;
    if (base->received > 0 && upload_is_between_dumps(base))
        return true;
    return (upload->arriving || begin_dump(upload, err)) && finish_dump(upload, err);
}

static void settle(struct dump_upload *upload, struct dump *dump) {
    struct upload *base = &upload->base;
    if (upload->refused)
        return;
    if (dump->is_passed_over) {
        base->daemon->counters.profiles_passed_over++;
        log_event(LEVEL_DEBUG, "profile passed over", "service", dump->envelope.service, "reason", dump->err.msg);
        return;
    }
    if (dump->state == DUMP_REFUSED) {
        /* This replaces any error about later bytes. */
        base->err = dump->err;
        place_error(&base->err, dump->envelope.position);
        upload->refused = base->failed = true;
        return;
    }
    log_event(LEVEL_DEBUG, dump->receipt.repeat ? "dump repeated" : "dump stored", "service", dump->envelope.service,
              "process", dump->envelope.process, "bytes", log_number(dump->claim.memory.len).s);
    Memprofd__Receipt receipt = dump_receipt(dump);
    if (!base->released && base->events->receipt)
        base->events->receipt(base->context, &receipt, base->ended && upload->in_flight_count == 0);
}

static bool dumps_advance(struct upload *base) {
    struct dump_upload *upload = (struct dump_upload *)base;
    struct dump *dump;
    while ((dump = STAILQ_FIRST(&upload->in_flight)) &&
           (dump->state >= DUMP_STORED || (dump->state == DUMP_READY && upload->refused))) {
        STAILQ_REMOVE_HEAD(&upload->in_flight, in_upload);
        upload->in_flight_count--;
        settle(upload, dump);
        dump_destroy(dump);
    }
    /* A run of dumps goes to the writer only when all before it are stored. */
    for (; dump && dump->state == DUMP_READY; dump = STAILQ_NEXT(dump, in_upload))
        dump_commit(dump);
    if (!upload_is_open(base)) {
        dump_destroy(upload->arriving);
        upload->arriving = NULL;
    }
    return upload->in_flight_count > 0;
}

static void dumps_destroy(struct upload *base) {
    struct dump_upload *upload = (struct dump_upload *)base;
    const struct envelope *envelope = &upload->envelope;
    if (base->failed) {
        base->daemon->counters.dumps_refused++;
        err_spell_offset(&base->err);
        log_event(LEVEL_WARNING, "dump refused", "service", envelope->service, "process", envelope->process, "file",
                  envelope->file_name, "cause", err_cause_name(base->err.cause), "error", base->err.msg);
    } else if (!upload_is_between_dumps(base)) {
        log_event(LEVEL_WARNING, "dump abandoned", "service", envelope->service, "process", envelope->process, "bytes",
                  log_number(base->received - base->whole).s);
    }
    envelope_deinit(&upload->envelope);
    free(upload);
}

static const struct upload_kind dumps = {dumps_room, dumps_wrote, dumps_end, dumps_advance, dumps_destroy};

bool upload_dumps(struct daemon *daemon, const struct envelope *envelope, uint64_t size,
                  const struct upload_events *events, void *context, struct upload **out, struct err *err) {
    struct upload base = {.kind = &dumps, .daemon = daemon, .events = events, .context = context, .size = size};
    struct dump_upload *upload = upload_create(sizeof *upload, &base, err);
    if (!upload)
        return false;
    upload->max_bytes = daemon->settings->max_dump_bytes;
    STAILQ_INIT(&upload->in_flight);
    if (!envelope_copy(&upload->envelope, envelope, err)) {
        dumps_destroy(&upload->base);
        return false;
    }
    *out = &upload->base;
    return true;
}

void upload_pass_over_others(struct upload *upload) {
    ((struct dump_upload *)upload)->passes_over_others = true;
}
