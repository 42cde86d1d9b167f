/* One connection to NATS JetStream, and memprofd's two streams on it; see proto/stream.proto. It never reconnects
 * behind the caller's back: after a failure, make a new one. Calls block. Thread: any, once it is connected. */
#pragma once

#include "daemon/cluster/nats/credentials.h"
#include "daemon/settings.h"
#include "lib/base/cursor.h"
#include "lib/base/text.h"
#include "lib/base/times.h"

#include <nats/nats.h>

enum stream { STREAM_PROFILES, STREAM_SYMBOLS, STREAM_COUNT };

struct broker {
    const struct settings *settings;
    const char *url;
    size_t listed_servers;
    bool is_secure;
    struct credentials credentials;
    natsOptions *options;
    natsConnection *connection; /* NULL until broker_connect() */
    jsCtx *jetstream;
};

/* Reads the files that the settings name. Borrows the settings. */
bool broker_create(const struct settings *settings, struct broker **out, struct err *err);
/* Takes the address of the pointer, which may be NULL, so that it serves SCOPED. */
void broker_close(struct broker **broker);
/* Connects, unless it is connected. */
bool broker_connect(struct broker *broker, struct err *err);
/* Fills *err with ERR_UNAVAILABLE and what libnats says of the call that has just failed in this thread. */
bool broker_fail(const struct broker *broker, natsStatus status, const char *doing, struct err *err);

struct short_text stream_name(const struct settings *settings, enum stream stream);
/* What the subjects of its records start with, less the dot. */
struct short_text stream_records(const struct settings *settings, enum stream stream);
struct short_text stream_pieces(const struct settings *settings, enum stream stream);

struct stream_facts {
    uint64_t first;   /* the lowest sequence number that has not been dropped */
    int64_t first_ms; /* that message's time, or TIME_NONE if the stream is empty */
    int64_t age_ms;
    uint64_t replicas;
};

/* Creates the stream if there is none. One that exists is left as it is. */
bool broker_need_stream(struct broker *broker, enum stream stream, struct stream_facts *out, struct err *err);

/* The most that broker_publish() takes. */
size_t broker_max_message(struct broker *broker);
/* With an `id`, an equal message of the last two minutes stands for this one. */
bool broker_publish(struct broker *broker, const char *subject, const char *id, struct bytes payload,
                    uint64_t *sequence, struct err *err);
bool broker_has_subject(struct broker *broker, enum stream stream, const char *subject, bool *out, struct err *err);
/* *out is NULL if the stream has no such message. */
bool broker_get(struct broker *broker, enum stream stream, uint64_t sequence, natsMsg **out, struct err *err);

static inline struct bytes message_payload(const natsMsg *message) {
    return (struct bytes){(const uint8_t *)natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message)};
}

static inline void message_scoped(natsMsg **message) {
    natsMsg_Destroy(*message);
}
