#include "daemon/socket/session.h"

#include "daemon/log.h"
#include "daemon/socket/process_watch.h"
#include "lib/commands/common/query.h"
#include "lib/symbols/elf_file.h"
#include "lib/wire/wire.h"

#include <sys/param.h>

/* Unread receipts past this stop an upload. */
enum { BACKLOG_MAX_BYTES = 1 << 20 };

enum phase {
    PHASE_LENGTH,
    PHASE_MESSAGE,
    PHASE_CHUNK,
    PHASE_BARE,
    PHASE_WAIT, /* for the end of an upload or a query */
    PHASE_CLOSED,
};

struct session {
    struct session_options options;
    enum phase phase;
    bool greeted, bare, paused;
    bool send_only, lasting; /* as in its Hello */
    struct process_watch *watch;
    uint8_t prefix[WIRE_LENGTH_BYTES];
    struct buf message;
    size_t left; /* of the prefix, the message or the chunk */
    struct upload *upload;
    struct ask *ask;
    struct outbox outbox;
};

static void expect_message(struct session *session) {
    session->phase = PHASE_LENGTH;
    session->left = WIRE_LENGTH_BYTES;
}

static void drop_request(struct session *session) {
    upload_release(session->upload);
    ask_cancel(session->ask);
    session->upload = NULL;
    session->ask = NULL;
    session->paused = false;
}

static void close_session(struct session *session) {
    drop_request(session);
    session->phase = PHASE_CLOSED;
}

void session_refuse(struct session *session, const struct err *err) {
    log_event(LEVEL_WARNING, "client refused", "pid", log_number((uint64_t)session->options.peer->pid).s, "uid",
              log_number(session->options.peer->uid).s, "error", err->msg);
    if (session->outbox.file < 0)
        outbox_done(&session->outbox, err, (struct bytes){0});
    close_session(session);
}

static void on_receipt(void *context, const Memprofd__Receipt *receipt, bool is_last) {
    struct session *session = context;
    outbox_receipt(&session->outbox, receipt);
    if (!is_last)
        session->options.wake(session->options.context);
}

static void on_resume(void *context) {
    struct session *session = context;
    session->paused = false;
    session->options.wake(session->options.context);
}

static void on_uploaded(void *context, const struct err *err, const json_t *answer) {
    struct session *session = context;
    SCOPED(buf_deinit) struct buf json = {0};
    struct err no_memory;
    if (answer && !json_write(answer, JSON_COMPACT, &json, &no_memory))
        err = &no_memory;
    if (answer && !err)
        outbox_symbols_done(&session->outbox, symbol_quality_named(json_text_at(answer, "symbols")), buf_bytes(&json));
    else
        outbox_done(&session->outbox, err, (struct bytes){0});
    drop_request(session);
    if (err || session->bare)
        close_session(session);
    else
        expect_message(session);
    session->options.wake(session->options.context);
}

static void on_reply(void *context, struct reply *reply) {
    struct session *session = context;
    session->ask = NULL;
    outbox_reply(&session->outbox, reply);
    expect_message(session);
    session->options.wake(session->options.context);
}

static const struct upload_events upload_events = {on_receipt, on_resume, on_uploaded};

static unsigned rights_of(const struct session *session) {
    unsigned rights = access_rights(session->options.access, session->options.peer);
    return session->send_only ? rights & RIGHT_SEND : rights;
}

static bool check_place(const struct session *session, struct err *err) {
    return !session->options.slot || connection_slot_require_regular(session->options.slot, err);
}

static bool check_may_send(const struct session *session, struct err *err) {
    if (!(rights_of(session) & RIGHT_SEND))
        return err_set(err, ERR_DENIED, "user %u may not send to this daemon (allow-send)", session->options.peer->uid);
    return check_place(session, err);
}

static bool start_bare(struct session *session, struct err *err) {
    const struct peer *peer = session->options.peer;
    const char *service = session->options.daemon->settings->bare_service;
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    outbox_discard(&session->outbox);
    if (!check_may_send(session, err) || !envelope_set_service(&envelope, service ? service : peer->program, err) ||
        !envelope_set_process(&envelope, peer->process, err) ||
        !upload_dumps(session->options.daemon, &envelope, 0, &upload_events, session, &session->upload, err))
        return false;
    session->bare = true;
    session->phase = PHASE_BARE;
    upload_write(session->upload, (struct bytes){session->prefix, sizeof session->prefix});
    return true;
}

static bool start_dumps(struct session *session, const Memprofd__Upload *request, struct err *err) {
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    return check_may_send(session, err) && wire_read_envelope(request->envelope, &envelope, err) &&
           (!session->lasting || process_watch_note(&session->watch, &envelope, session->options.peer->pid, err)) &&
           upload_dumps(session->options.daemon, &envelope, request->size, &upload_events, session, &session->upload,
                        err);
}

static bool start_symbols(struct session *session, const Memprofd__SymbolFile *request, struct err *err) {
    struct build_id part_of = {0};
    if (request->part_of.len > 0)
        part_of = build_id_of(request->part_of.data, request->part_of.len);
    return check_may_send(session, err) &&
           upload_symbols(session->options.daemon, request->name, part_of.len ? &part_of : NULL, request->size,
                          &upload_events, session, &session->upload, err);
}

static bool start_query(struct session *session, const Memprofd__Query *request, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    if (!ask_may_use_reserve(request->command, rights_of(session)) && !check_place(session, err))
        return false;
    for (size_t i = 0; i < request->n_parameters; i++)
        if (!params_add(&params, request->parameters[i]->name, request->parameters[i]->value, err))
            return false;
    session->phase = PHASE_WAIT;
    return ask_start(session->options.daemon, request->command, &params, rights_of(session), on_reply, session,
                     &session->ask, err);
}

static bool greet(struct session *session, const Memprofd__ClientMessage *message, struct err *err) {
    if (message->kind_case != MEMPROFD__CLIENT_MESSAGE__KIND_HELLO)
        return err_set(err, ERR_MALFORMED, "the first message must be Hello");
    if (message->hello->version < WIRE_VERSION)
        return err_set(err, ERR_UNSUPPORTED, "there is no protocol version %u", message->hello->version);
    session->greeted = true;
    session->send_only = message->hello->send_only;
    session->lasting = message->hello->lasting;
    outbox_hello(&session->outbox);
    return true;
}

static bool continue_upload(struct session *session, const Memprofd__ClientMessage *message, struct err *err) {
    if (message->kind_case == MEMPROFD__CLIENT_MESSAGE__KIND_END) {
        session->phase = PHASE_WAIT;
        upload_end(session->upload);
    } else if (message->kind_case != MEMPROFD__CLIENT_MESSAGE__KIND_CHUNK) {
        return err_set(err, ERR_MALFORMED, "expected Chunk or End");
    } else if (message->chunk->size > 0) {
        session->phase = PHASE_CHUNK;
        session->left = message->chunk->size;
    }
    return true;
}

static bool dispatch(struct session *session, const Memprofd__ClientMessage *message, struct err *err) {
    if (message->kind_case == MEMPROFD__CLIENT_MESSAGE__KIND__NOT_SET)
        return true; /* one from a later version */
    if (!session->greeted)
        return greet(session, message, err);
    if (session->upload)
        return continue_upload(session, message, err);
    switch (message->kind_case) {
    case MEMPROFD__CLIENT_MESSAGE__KIND_UPLOAD:
        return start_dumps(session, message->upload, err);
    case MEMPROFD__CLIENT_MESSAGE__KIND_SYMBOL_FILE:
        return start_symbols(session, message->symbol_file, err);
    case MEMPROFD__CLIENT_MESSAGE__KIND_QUERY:
        return start_query(session, message->query, err);
    default:
        return err_set(err, ERR_MALFORMED, "expected Upload, SymbolFile or Query");
    }
}

/* protobuf-c does not tell bad input from a failed allocation, and only the second is worth a retry. */
static void *allocate(void *short_of_memory, size_t size) {
    void *memory = malloc(size);
    *(bool *)short_of_memory |= !memory;
    return memory;
}

static void deallocate(void *short_of_memory, void *memory) {
    (void)short_of_memory;
    free(memory);
}

static bool read_message(struct session *session, struct err *err) {
    bool short_of_memory = false;
    ProtobufCAllocator allocator = {allocate, deallocate, &short_of_memory};
    SCOPED(buf_deinit) struct buf bytes = session->message;
    session->message = (struct buf){0};
    Memprofd__ClientMessage *message = memprofd__client_message__unpack(&allocator, bytes.len, bytes.data);
    if (!message)
        return short_of_memory ? err_nomem(err) : err_set(err, ERR_MALFORMED, "the message is not a ClientMessage");
    expect_message(session);
    bool ok = dispatch(session, message, err);
    memprofd__client_message__free_unpacked(message, &allocator);
    return ok;
}

static bool read_length(struct session *session, struct err *err) {
    /* As a length, the first half of MemProf's magic is far past the limit. */
    if (!session->greeted && memcmp(session->prefix, SESSION_BARE_START, sizeof session->prefix) == 0)
        return start_bare(session, err);
    uint32_t length;
    if (!wire_length(session->prefix, &length, err))
        return false;
    if (length == 0) {
        expect_message(session);
        return true;
    }
    session->phase = PHASE_MESSAGE;
    session->left = length;
    return buf_room(&session->message, length) || err_nomem(err);
}

bool session_create(const struct session_options *options, struct session **out, struct err *err) {
    struct session *session = malloc(sizeof *session);
    if (!session)
        return err_nomem(err);
    *session = (struct session){.options = *options, .outbox = OUTBOX_INIT};
    expect_message(session);
    *out = session;
    return true;
}

void session_destroy(struct session *session) {
    if (!session)
        return;
    drop_request(session);
    process_watch_destroy(session->watch);
    buf_deinit(&session->message);
    outbox_deinit(&session->outbox);
    free(session);
}

enum session_need session_need(const struct session *session) {
    size_t backlog = outbox_peek(&session->outbox).len;
    if (session->outbox.ready.failed)
        return NEED_CLOSE;
    if (session->ask)
        return NEED_ANSWER;
    /* A new request waits for the last answer to go, so a client that never reads holds one answer at most. */
    if (backlog > (session->upload ? BACKLOG_MAX_BYTES : 0))
        return NEED_OUTPUT;
    if (session->phase == PHASE_CLOSED)
        return NEED_CLOSE;
    return session->paused || session->phase == PHASE_WAIT ? NEED_UPLOAD : NEED_INPUT;
}

struct room session_room(struct session *session) {
    if (session_need(session) != NEED_INPUT)
        return (struct room){0};
    if (session->phase == PHASE_LENGTH)
        return (struct room){session->prefix + sizeof session->prefix - session->left, session->left};
    if (session->phase == PHASE_MESSAGE)
        return (struct room){session->message.data + session->message.len, session->left};
    struct room room = upload_room(session->upload);
    session->paused = room.len == 0;
    if (session->phase == PHASE_CHUNK)
        room.len = MIN(room.len, session->left);
    return room;
}

static bool take(struct session *session, size_t len, struct err *err) {
    if (session->phase == PHASE_BARE) {
        upload_wrote(session->upload, len);
        return true;
    }
    session->left -= len;
    if (session->phase == PHASE_LENGTH)
        return session->left > 0 || read_length(session, err);
    if (session->phase == PHASE_MESSAGE) {
        session->message.len += len;
        return session->left > 0 || read_message(session, err);
    }
    upload_wrote(session->upload, len);
    if (session->left == 0)
        expect_message(session);
    return true;
}

void session_received(struct session *session, size_t len) {
    struct err err;
    if (!take(session, len, &err))
        session_refuse(session, &err);
}

void session_input_ended(struct session *session) {
    process_watch_hang_up(session->watch, session->options.daemon, session_is_at_rest(session));
    session_stop(session);
}

void session_stop(struct session *session) {
    if (session->phase != PHASE_BARE) {
        close_session(session);
        return;
    }
    session->phase = PHASE_WAIT;
    upload_end(session->upload);
}

struct outbox *session_outbox(struct session *session) {
    return &session->outbox;
}

bool session_is_at_rest(const struct session *session) {
    if (session->phase == PHASE_BARE)
        return upload_is_between_dumps(session->upload);
    return !session->upload && session->phase == PHASE_LENGTH && session->left == WIRE_LENGTH_BYTES;
}

bool session_is_dormant(const struct session *session) {
    return (!session->greeted || session->lasting) && session_is_at_rest(session);
}

enum connection_state session_state(const struct session *session) {
    enum session_need need = session_need(session);
    if (need == NEED_UPLOAD || need == NEED_ANSWER)
        return CONNECTION_BUSY;
    if (need == NEED_INPUT && session_is_dormant(session))
        return CONNECTION_SILENT;
    return need == NEED_INPUT && !session->upload ? CONNECTION_IDLE : CONNECTION_AWAITED;
}
