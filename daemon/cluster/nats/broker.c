#include "daemon/cluster/nats/broker.h"

#include "daemon/cluster/upstream_url.h"
#include "daemon/log.h"
#include "lib/base/times.h"

#include <sys/param.h>

enum {
    CONNECT_TIMEOUT_MS = 5000,
    REQUEST_TIMEOUT_MS = 5000,
    PUBLISH_TIMEOUT_MS = 10000,
    USUAL_REPLICAS = 3,
    HEADER_BYTES = 128, /* the server's limit covers headers too */
};

static const char *const stream_nouns[] = {[STREAM_PROFILES] = "profile", [STREAM_SYMBOLS] = "symbol"};

static struct short_text spell(const struct settings *settings, const char *joint, enum stream stream,
                               const char *end) {
    struct short_text text;
    snprintf(text.s, sizeof text.s, "%.*s%s%s%s", STREAM_NAME_MAX_BYTES, settings->stream_name, joint,
             stream_nouns[stream], end);
    return text;
}

struct short_text stream_name(const struct settings *settings, enum stream stream) {
    return spell(settings, "-", stream, "s");
}

struct short_text stream_records(const struct settings *settings, enum stream stream) {
    return spell(settings, ".", stream, "s");
}

struct short_text stream_pieces(const struct settings *settings, enum stream stream) {
    return spell(settings, ".", stream, "-pieces");
}

/* libnats keeps a thread's last error as "(FILE:LINE): TEXT". */
static const char *explain(natsStatus status) {
    natsStatus last;
    const char *text = nats_GetLastError(&last), *start = text && last == status ? strstr(text, "): ") : NULL;
    return start ? start + strlen("): ") : natsStatus_GetText(status);
}

bool broker_fail(const struct broker *broker, natsStatus status, const char *doing, struct err *err) {
    return err_set(err, ERR_UNAVAILABLE, "%s: cannot %s: %s", broker->url, doing, explain(status));
}

static bool set_tls(const struct settings *settings, natsOptions *options, struct err *err) {
    /* The scheme alone would let a server without TLS have it all in plain text. */
    natsStatus status = natsOptions_SetSecure(options, true);
    if (status != NATS_OK)
        return err_set(err, ERR_UNSUPPORTED, "libnats cannot use TLS: %s", explain(status));
    if (settings->upstream_ca &&
        (status = natsOptions_LoadCATrustedCertificates(options, settings->upstream_ca)) != NATS_OK)
        return err_set(err, ERR_USAGE, "upstream-ca: %s", explain(status));
    if (settings->upstream_cert && (status = natsOptions_LoadCertificatesChain(options, settings->upstream_cert,
                                                                               settings->upstream_key)) != NATS_OK)
        return err_set(err, ERR_USAGE, "upstream-cert and upstream-key: %s", explain(status));
    return true;
}

/* It would otherwise print on stderr. The next call fails in any case. */
static void on_async_error(natsConnection *connection, natsSubscription *subscription, natsStatus status,
                           void *context) {
    (void)connection, (void)subscription, (void)context;
    log_event(LEVEL_WARNING, "the broker reports an error", "error", natsStatus_GetText(status));
}

static bool configure(struct broker *broker, struct err *err) {
    const struct settings *settings = broker->settings;
    SCOPED(upstream_urls_deinit) struct upstream_urls urls = {0};
    SCOPED(vec_scoped) VEC(const char *) servers = {0};
    if (!upstream_urls_read(broker->url, &urls, err))
        return false;
    for (size_t i = 0; i < urls.each.items.len; i++)
        if (!vec_push(&servers, urls.each.items.at[i].text))
            return err_nomem(err);
    natsStatus status = natsOptions_Create(&broker->options);
    natsOptions *options = broker->options;
    if (status || (status = natsOptions_SetServers(options, servers.at, (int)servers.len)) ||
        (status = natsOptions_SetName(options, "memprofd/" MEMPROFD_VERSION)) ||
        (status = natsOptions_SetAllowReconnect(options, false)) ||
        (status = natsOptions_SetFailRequestsOnDisconnect(options, true)) ||
        (status = natsOptions_SetTimeout(options, CONNECT_TIMEOUT_MS)) ||
        (status = natsOptions_SetWriteDeadline(options, PUBLISH_TIMEOUT_MS)) ||
        (status = natsOptions_SetSendAsap(options, true)) ||
        (status = natsOptions_SetErrorHandler(options, on_async_error, NULL)))
        return broker_fail(broker, status, "set libnats up", err);
    broker->listed_servers = servers.len;
    broker->is_secure = urls.scheme == SCHEME_TLS;
    return (!broker->is_secure || set_tls(settings, options, err)) &&
           (!settings->upstream_credentials ||
            credentials_apply(settings->upstream_credentials, &broker->credentials, options, err));
}

bool broker_create(const struct settings *settings, struct broker **out, struct err *err) {
    SCOPED(broker_close) struct broker *broker = malloc(sizeof *broker);
    if (!broker)
        return err_nomem(err);
    *broker = (struct broker){.settings = settings, .url = settings_upstream(settings)};
    if (!configure(broker, err))
        return false;
    *out = broker;
    broker = NULL;
    return true;
}

static void disconnect(struct broker *broker) {
    jsCtx_Destroy(broker->jetstream);
    natsConnection_Destroy(broker->connection);
    broker->jetstream = NULL;
    broker->connection = NULL;
}

void broker_close(struct broker **broker) {
    if (!*broker)
        return;
    disconnect(*broker);
    natsOptions_Destroy((*broker)->options);
    credentials_deinit(&(*broker)->credentials);
    free(*broker);
    *broker = NULL;
}

bool broker_connect(struct broker *broker, struct err *err) {
    if (broker->jetstream && natsConnection_Status(broker->connection) == NATS_CONN_STATUS_CONNECTED)
        return true;
    disconnect(broker);
    natsStatus status = natsConnection_Connect(&broker->connection, broker->options);
    if (status == NATS_OK)
        status =
            natsConnection_JetStream(&broker->jetstream, broker->connection, &(jsOptions){.Wait = REQUEST_TIMEOUT_MS});
    bool hung_up = status == NATS_PROTOCOL_ERROR || status == NATS_IO_ERROR || status == NATS_CONNECTION_CLOSED;
    const char *doing = hung_up && broker->is_secure ? "connect (does it want another upstream-cert?)" : "connect";
    return status == NATS_OK || broker_fail(broker, status, doing, err);
}

static natsStatus add_stream(struct broker *broker, enum stream stream, jsStreamInfo **info) {
    const struct settings *settings = broker->settings;
    struct short_text name = stream_name(settings, stream), pieces = stream_pieces(settings, stream);
    struct short_text records = spell(settings, ".", stream, "s.>");
    const char *subjects[] = {records.s, pieces.s};
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = name.s;
    config.Subjects = subjects;
    config.SubjectsLen = COUNT_OF(subjects);
    config.Storage = js_FileStorage;
    config.MaxAge = stream == STREAM_PROFILES ? settings->stream_age_ms * NS_PER_MS : 0;
    config.Replicas = settings->stream_replicas ? (int64_t)settings->stream_replicas : USUAL_REPLICAS;
    config.AllowDirect = true;
    jsErrCode code = 0;
    natsStatus status = js_AddStream(info, broker->jetstream, &config, NULL, &code);
    /* A cluster that is still forming has too few servers as well, so only the settings can tell that it has two. */
    if (!settings->stream_replicas && status != NATS_OK &&
        (code == JSStreamReplicasNotSupportedErr || (code == JSClusterNoPeersErr && broker->listed_servers == 2))) {
        config.Replicas = code == JSClusterNoPeersErr ? 2 : 1;
        status = js_AddStream(info, broker->jetstream, &config, NULL, &code);
    }
    /* Another daemon, with other settings, has come first. */
    return code == JSStreamNameExistErr ? js_GetStreamInfo(info, broker->jetstream, name.s, NULL, NULL) : status;
}

bool broker_need_stream(struct broker *broker, enum stream stream, struct stream_facts *out, struct err *err) {
    jsStreamInfo *info = NULL;
    natsStatus status = js_GetStreamInfo(&info, broker->jetstream, stream_name(broker->settings, stream).s, NULL, NULL);
    if (status == NATS_NO_RESPONDERS)
        return err_set(err, ERR_UNAVAILABLE, "%s: JetStream is not enabled there", broker->url);
    if (status != NATS_OK && status != NATS_NOT_FOUND)
        return broker_fail(broker, status, "reach the stream", err);
    if (status == NATS_NOT_FOUND && (status = add_stream(broker, stream, &info)) != NATS_OK)
        return broker_fail(broker, status, "create the stream", err);
    *out = (struct stream_facts){.first = MAX(info->State.FirstSeq, 1),
                                 .first_ms = info->State.Msgs ? info->State.FirstTime / NS_PER_MS : TIME_NONE,
                                 .age_ms = info->Config->MaxAge / NS_PER_MS,
                                 .replicas = (uint64_t)info->Config->Replicas};
    jsStreamInfo_Destroy(info);
    return true;
}

size_t broker_max_message(struct broker *broker) {
    return (size_t)MAX(natsConnection_GetMaxPayload(broker->connection) - HEADER_BYTES, 1);
}

bool broker_publish(struct broker *broker, const char *subject, const char *id, struct bytes payload,
                    uint64_t *sequence, struct err *err) {
    jsPubAck *ack = NULL;
    jsPubOptions options = {.MaxWait = PUBLISH_TIMEOUT_MS, .MsgId = id};
    natsStatus status = js_Publish(&ack, broker->jetstream, subject, payload.data, (int)payload.len, &options, NULL);
    if (status != NATS_OK)
        return broker_fail(broker, status, "publish", err);
    *sequence = ack->Sequence;
    jsPubAck_Destroy(ack);
    return *sequence > 0 || err_set(err, ERR_UNAVAILABLE, "%s: an equal message is still being stored", broker->url);
}

/* nats-server 2.9 lists a stream that is being created before that has its storage, and panics if it is asked for a
 * message then. So only a stream that is known to hold one is asked. */
static bool holds_messages(struct broker *broker, enum stream stream, bool *out, struct err *err) {
    struct stream_facts facts;
    if (!broker_need_stream(broker, stream, &facts, err))
        return false;
    *out = facts.first_ms != TIME_NONE;
    return true;
}

bool broker_has_subject(struct broker *broker, enum stream stream, const char *subject, bool *out, struct err *err) {
    SCOPED(message_scoped) natsMsg *message = NULL;
    if (!holds_messages(broker, stream, out, err))
        return false;
    if (!*out)
        return true;
    natsStatus status =
        js_GetLastMsg(&message, broker->jetstream, stream_name(broker->settings, stream).s, subject, NULL, NULL);
    *out = status == NATS_OK;
    return *out || status == NATS_NOT_FOUND || broker_fail(broker, status, "read the stream", err);
}

bool broker_get(struct broker *broker, enum stream stream, uint64_t sequence, natsMsg **out, struct err *err) {
    jsErrCode code = 0;
    bool has_any;
    *out = NULL;
    if (!holds_messages(broker, stream, &has_any, err))
        return false;
    if (!has_any)
        return true;
    natsStatus status =
        js_GetMsg(out, broker->jetstream, stream_name(broker->settings, stream).s, sequence, NULL, &code);
    return status == NATS_OK || code == JSNoMessageFoundErr || broker_fail(broker, status, "read the stream", err);
}
