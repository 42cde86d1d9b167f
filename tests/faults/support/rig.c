#include "tests/faults/support/rig.h"

#include "daemon/config/load.h"
#include "daemon/log.h"
#include "daemon/socket/session.h"
#include "lib/wire/wire.h"
#include "tests/unit/support/check.h"

#include <sys/param.h>
#include <unistd.h>

enum { OUTPUT_BYTES = 16 << 20, PARAMS_MAX = 8 };

void rig_stop(struct rig *rig) {
    daemon_destroy(rig->daemon);
    rig->daemon = NULL;
    buf_deinit(&rig->output);
}

void rig_start(struct rig *rig) {
    SCOPED(params_deinit) struct params flags = {0};
    struct settings *settings;
    char socket[PATH_MAX];
    struct err err;
    daemon_destroy(rig->daemon);
    assert_ok(rig->folder[0] || path_format(rig->folder, &err, "%s", scratch_folder()));
    assert_ok(path_format(socket, &err, "%s/sock", rig->folder));
    const struct param values[] = {{"state-dir", rig->folder}, {"socket", socket},     {"max-dump-size", "16M"},
                                   {"snapshot-keep", "2"},     {"log-level", "error"}, {"workers", "1"}};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        assert_ok(params_add(&flags, values[i].name, values[i].value, &err));
    assert_ok(settings_load(&flags, NULL, &settings, &err));
    log_configure(settings);
    assert_ok(daemon_create(settings, &rig->daemon, &err));
    settings_release(settings);
    FOR_EACH_PART (rig->daemon, running, stop)
        running->part->stop(running->self, true);
    uv_run(&rig->daemon->loop, UV_RUN_DEFAULT);
    rig->output.len = 0;
    assert_non_null(buf_room(&rig->output, OUTPUT_BYTES));
}

static void wake(void *context) {
    (void)context;
}

static void drive(struct rig *rig, struct session *session, struct bytes input) {
    for (enum session_need need; (need = session_need(session)) != NEED_CLOSE;) {
        struct bytes bytes = outbox_peek(session_outbox(session));
        if (bytes.len > 0) {
            buf_append(&rig->output, bytes.data, bytes.len);
            outbox_sent(session_outbox(session), bytes.len);
        } else if (need != NEED_INPUT) {
            uv_run(&rig->daemon->loop, UV_RUN_ONCE);
        } else if (input.len == 0) {
            session_input_ended(session);
        } else {
            struct room room = session_room(session);
            size_t len = MIN(room.len, input.len);
            if (len == 0)
                continue;
            memcpy(room.data, input.data, len);
            input = (struct bytes){input.data + len, input.len - len};
            session_received(session, len);
        }
    }
}

void rig_talk(struct rig *rig, struct bytes input) {
    const struct peer peer = {.uid = geteuid(), .program = "bare", .process = "host/1"};
    const struct access access = {0};
    struct session *session;
    struct err err;
    rig->output.len = 0;
    if (!session_create(&(struct session_options){rig->daemon, &peer, &access, wake, NULL, NULL}, &session, &err))
        return;
    drive(rig, session, input);
    session_destroy(session);
    uv_run(&rig->daemon->loop, UV_RUN_DEFAULT);
}

void heard_deinit(struct heard *heard) {
    buf_deinit(&heard->file);
    buf_deinit(&heard->json);
}

static struct bytes take(struct cursor *output, uint64_t len) {
    assert_in_range(len, 0, cursor_left(output));
    output->pos += len;
    return (struct bytes){output->base + output->pos - len, len};
}

static void hear(struct heard *heard, const Memprofd__DaemonMessage *message, struct cursor *output) {
    if (message->kind_case == MEMPROFD__DAEMON_MESSAGE__KIND_RECEIPT) {
        heard->receipts++;
        heard->repeats += message->receipt->repeat != 0;
    } else if (message->kind_case == MEMPROFD__DAEMON_MESSAGE__KIND_CHUNK) {
        buf_append(&heard->file, take(output, message->chunk->size).data, message->chunk->size);
    } else if (message->kind_case == MEMPROFD__DAEMON_MESSAGE__KIND_DONE) {
        buf_append(&heard->json, take(output, message->done->json_size).data, message->done->json_size);
        heard->err = (struct err){0};
        if (message->done->error) {
            wire_read_error(message->done->error, &heard->err);
            assert_int_equal(message->done->error->retry, err_is_retryable(heard->err.cause));
        }
    }
}

struct heard rig_heard(const struct rig *rig) {
    struct heard heard = {.err = {.cause = ERR_UNAVAILABLE, .msg = "the connection was closed"}};
    for (struct cursor output = cursor_over(buf_bytes(&rig->output)); cursor_left(&output);) {
        struct bytes packed = take(&output, load_u32le(take(&output, WIRE_LENGTH_BYTES).data));
        Memprofd__DaemonMessage *message = memprofd__daemon_message__unpack(NULL, packed.len, packed.data);
        assert_non_null(message);
        hear(&heard, message, &output);
        memprofd__daemon_message__free_unpacked(message, NULL);
    }
    return heard;
}

struct heard rig_ask(struct rig *rig, struct buf request) {
    rig_talk(rig, buf_bytes(&request));
    buf_deinit(&request);
    return rig_heard(rig);
}

#define APPEND(out, KIND, member, value)                                                                               \
    do {                                                                                                               \
        Memprofd__ClientMessage message = MEMPROFD__CLIENT_MESSAGE__INIT;                                              \
        message.kind_case = MEMPROFD__CLIENT_MESSAGE__KIND_##KIND;                                                     \
        message.member = (value);                                                                                      \
        wire_append(out, &message.base);                                                                               \
    } while (0)

static struct buf greeting(void) {
    struct buf out = {0};
    Memprofd__Hello hello = MEMPROFD__HELLO__INIT;
    hello.version = WIRE_VERSION;
    APPEND(&out, HELLO, hello, &hello);
    return out;
}

static void append_file(struct buf *out, struct bytes file) {
    Memprofd__Chunk chunk = MEMPROFD__CHUNK__INIT;
    Memprofd__End end = MEMPROFD__END__INIT;
    chunk.size = (uint32_t)file.len;
    APPEND(out, CHUNK, chunk, &chunk);
    buf_append(out, file.data, file.len);
    APPEND(out, END, end, &end);
}

struct buf request_upload(const char *service, struct bytes dumps) {
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    SCOPED(wire_envelope_deinit) struct wire_envelope wire = {0};
    struct err err;
    envelope.time_ms = RIG_TIME_MS;
    assert_ok(envelope_set_service(&envelope, service, &err) && envelope_set_process(&envelope, "host/1", &err) &&
              envelope_add_label(&envelope, "zone", "north", &err) && wire_envelope_init(&wire, &envelope, &err));
    Memprofd__Upload upload = MEMPROFD__UPLOAD__INIT;
    upload.envelope = &wire.message;
    struct buf out = greeting();
    APPEND(&out, UPLOAD, upload, &upload);
    append_file(&out, dumps);
    return out;
}

struct buf request_symbols(struct bytes file) {
    Memprofd__SymbolFile symbols = MEMPROFD__SYMBOL_FILE__INIT;
    symbols.name = "subject";
    struct buf out = greeting();
    APPEND(&out, SYMBOL_FILE, symbol_file, &symbols);
    append_file(&out, file);
    return out;
}

struct buf request_query(const char *command, const struct param *params) {
    Memprofd__Parameter parameters[PARAMS_MAX], *pointers[PARAMS_MAX];
    Memprofd__Query query = MEMPROFD__QUERY__INIT;
    query.command = (char *)command;
    query.parameters = pointers;
    for (size_t i = 0; i < PARAMS_MAX && params[i].name; i++) {
        memprofd__parameter__init(&parameters[i]);
        parameters[i].name = (char *)params[i].name;
        parameters[i].value = (char *)params[i].value;
        pointers[query.n_parameters++] = &parameters[i];
    }
    struct buf out = greeting();
    APPEND(&out, QUERY, query, &query);
    return out;
}
