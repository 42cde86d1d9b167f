#include "daemon/cluster/nats/record.h"

#include "lib/base/hash.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    MAX_PIECE_BYTES = 256 << 10, /* so that a slow link still publishes one within its timeout */
    RECORD_FIELDS_BYTES = 32,
    DIRECT_TIMEOUT_MS = 2000,
};

static void subject_add(struct subject *subject, const char *token) {
    size_t len = strlen(subject->s);
    snprintf(subject->s + len, sizeof subject->s - len, "%s%s", len ? "." : "", token);
}

static void subject_add_number(struct subject *subject, unsigned number) {
    subject_add(subject, text_of_count(number).s);
}

static struct subject subject_start(const struct settings *settings, enum stream stream) {
    struct subject subject = {""};
    subject_add(&subject, stream_records(settings, stream).s);
    return subject;
}

struct subject subject_of_service(const struct settings *settings, const char *service) {
    struct subject subject = subject_start(settings, STREAM_PROFILES);
    for (unsigned count = 2; count <= SHARDS_MAX; count++)
        subject_add_number(&subject, shard_of(service, count).number);
    return subject;
}

struct subject subject_of_symbols(const struct settings *settings, const struct build_id *build_id, const char *key) {
    struct subject subject = subject_start(settings, STREAM_SYMBOLS);
    subject_add(&subject, text_of_build_id(build_id).s);
    subject_add(&subject, key);
    return subject;
}

struct subject subject_filter(const struct settings *settings, enum stream stream, struct shard shard) {
    struct subject subject = subject_start(settings, stream);
    for (unsigned count = 2; count < shard.count; count++)
        subject_add(&subject, "*");
    if (shard.count > 1)
        subject_add_number(&subject, shard.number);
    if (shard.count < SHARDS_MAX)
        subject_add(&subject, ">");
    return subject;
}

static bool goes_on(const atomic_bool *cancelled, struct err *err) {
    return !*cancelled || err_set(err, ERR_CANCELLED, "the daemon is stopping");
}

struct publishing {
    struct broker *broker;
    enum stream stream;
    size_t max_bytes; /* of a message */
    struct buf payload;
    VEC(Memprofd__Piece) pieces;
    VEC(Memprofd__Piece *) piece_pointers;
};

static void publishing_deinit(struct publishing *publishing) {
    buf_deinit(&publishing->payload);
    vec_deinit(&publishing->pieces);
    vec_deinit(&publishing->piece_pointers);
}

/* Gives fewer than `wanted` bytes only at the end. */
static bool read_piece(const struct remote_file *body, size_t wanted, struct buf *out, struct err *err) {
    out->len = 0;
    if (!buf_room(out, wanted))
        return err_nomem(err);
    for (size_t got = 1; got > 0 && out->len < wanted; out->len += got)
        if (!body->read(body->context, out->data + out->len, wanted - out->len, &got, err))
            return false;
    return true;
}

/* A whole fleet can offer the same binary at the same moment. An id has the broker keep one copy of each message. */
static bool publish(struct publishing *publishing, const char *subject, struct bytes payload, uint64_t *sequence,
                    struct err *err) {
    struct short_text id;
    bool shared = publishing->stream == STREAM_SYMBOLS;
    if (shared)
        snprintf(id.s, sizeof id.s, "%016" PRIx64 "%016" PRIx64, hash64(payload.data, payload.len, 1),
                 hash64(payload.data, payload.len, hash64(subject, strlen(subject), 0)));
    return broker_publish(publishing->broker, subject, shared ? id.s : NULL, payload, sequence, err);
}

static bool publish_piece(struct publishing *publishing, struct err *err) {
    struct bytes payload = buf_bytes(&publishing->payload);
    Memprofd__Piece piece = MEMPROFD__PIECE__INIT;
    piece.hash = hash64(payload.data, payload.len, 0);
    return publish(publishing, stream_pieces(publishing->broker->settings, publishing->stream).s, payload,
                   &piece.sequence, err) &&
           (vec_push(&publishing->pieces, piece) || err_nomem(err));
}

static bool publish_record(struct publishing *publishing, const char *subject, Memprofd__Record *record,
                           struct err *err) {
    bool is_inline = publishing->stream == STREAM_PROFILES && publishing->pieces.len == 0 &&
                     publishing->payload.len + RECORD_FIELDS_BYTES <= publishing->max_bytes;
    if (is_inline)
        record->rest = (ProtobufCBinaryData){publishing->payload.len, publishing->payload.data};
    else if (publishing->payload.len > 0 && !publish_piece(publishing, err))
        return false;
    for (size_t i = 0; i < publishing->pieces.len; i++)
        if (!vec_push(&publishing->piece_pointers, &publishing->pieces.at[i]))
            return err_nomem(err);
    record->pieces = publishing->piece_pointers.at;
    record->n_pieces = publishing->piece_pointers.len;
    size_t size = memprofd__record__get_packed_size(record);
    SCOPED(free_scoped) uint8_t *packed = malloc(size);
    if (!packed)
        return err_nomem(err);
    if (size > publishing->max_bytes)
        return err_set(err, ERR_LIMIT, "the list of its %zu pieces does not fit the broker's max_payload",
                       record->n_pieces);
    uint64_t sequence;
    return publish(publishing, subject, (struct bytes){packed, memprofd__record__pack(record, packed)}, &sequence, err);
}

bool record_publish(struct broker *broker, enum stream stream, const char *subject, Memprofd__Record record,
                    const struct remote_file *body, const atomic_bool *cancelled, bool *published, struct err *err) {
    SCOPED(publishing_deinit) struct publishing publishing = {
        .broker = broker, .stream = stream, .max_bytes = broker_max_message(broker)};
    size_t piece_bytes = MIN(publishing.max_bytes, MAX_PIECE_BYTES);
    *published = false;
    for (;;) {
        bool exists = false;
        if (!goes_on(cancelled, err) ||
            (stream == STREAM_SYMBOLS && !broker_has_subject(broker, stream, subject, &exists, err)))
            return false;
        if (exists)
            return true;
        if (!read_piece(body, piece_bytes, &publishing.payload, err))
            return false;
        if (publishing.payload.len < piece_bytes)
            return *published = publish_record(&publishing, subject, &record, err);
        if (!publish_piece(&publishing, err))
            return false;
    }
}

static bool is_piece(const natsMsg *message, const Memprofd__Piece *piece) {
    struct bytes payload = message_payload(message);
    return hash64(payload.data, payload.len, 0) == piece->hash;
}

/* A direct get costs no base64, but a replica that lags may answer it. Only the leader's "no" is final. */
static bool fetch_piece(struct broker *broker, enum stream stream, const Memprofd__Piece *piece, natsMsg **out,
                        struct err *err) {
    if (piece->sequence == 0)
        return err_set(err, ERR_MALFORMED, "a piece has no sequence number");
    if (js_DirectGetMsg(out, broker->jetstream, stream_name(broker->settings, stream).s,
                        &(jsOptions){.Wait = DIRECT_TIMEOUT_MS},
                        &(jsDirectGetMsgOptions){.Sequence = piece->sequence}) == NATS_OK &&
        is_piece(*out, piece))
        return true;
    natsMsg_Destroy(*out);
    if (!broker_get(broker, stream, piece->sequence, out, err))
        return false;
    return (*out && is_piece(*out, piece)) ||
           err_set(err, ERR_NOT_FOUND, "its piece at sequence %" PRIu64 " is no longer in the stream", piece->sequence);
}

bool record_read_body(struct broker *broker, enum stream stream, const Memprofd__Record *record,
                      const atomic_bool *cancelled, body_fn *take, void *context, struct err *err) {
    for (size_t i = 0; i < record->n_pieces; i++) {
        SCOPED(message_scoped) natsMsg *message = NULL;
        if (!goes_on(cancelled, err) || !fetch_piece(broker, stream, record->pieces[i], &message, err) ||
            !take(context, message_payload(message), err))
            return false;
    }
    return record->rest.len == 0 || take(context, (struct bytes){record->rest.data, record->rest.len}, err);
}
