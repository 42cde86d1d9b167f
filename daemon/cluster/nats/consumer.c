#include "daemon/cluster/nats/consumer.h"

#include <sys/param.h>

enum { MOMENT_MS = 200, HEARTBEAT_MS = 1000, SILENCE_MS = 5 * HEARTBEAT_MS, FIRST_WAIT_MS = 500, LAST_WAIT_MS = 8000 };
#define REDELIVER_AFTER_MS (5 * MINUTE_MS)

static natsStatus add_consumer(struct consumer *consumer, enum stream stream, struct shard shard,
                               struct consumer_start start, const char *inbox, int64_t wait_ms) {
    const struct settings *settings = consumer->broker->settings;
    struct subject filter = subject_filter(settings, stream, shard);
    struct short_text description = text_of_shard(shard);
    jsConsumerConfig config;
    jsConsumerConfig_Init(&config);
    config.Description = description.s;
    config.DeliverSubject = inbox;
    config.FilterSubject = filter.s;
    config.DeliverPolicy = start.sequence  ? js_DeliverByStartSequence
                           : start.time_ns ? js_DeliverByStartTime
                                           : js_DeliverAll;
    config.OptStartSeq = start.sequence;
    config.OptStartTime = start.time_ns;
    config.AckPolicy = js_AckAll;
    config.AckWait = REDELIVER_AFTER_MS * NS_PER_MS;
    config.MaxAckPending = CONSUMER_WINDOW;
    config.Heartbeat = HEARTBEAT_MS * NS_PER_MS;
    config.MemoryStorage = true;
    jsConsumerInfo *info = NULL;
    natsStatus status = js_AddConsumer(&info, consumer->broker->jetstream, stream_name(settings, stream).s, &config,
                                       &(jsOptions){.Wait = wait_ms}, NULL);
    if (status == NATS_OK)
        consumer->backlog = info->NumPending + info->Delivered.Consumer;
    jsConsumerInfo_Destroy(info);
    return status;
}

/* Each try has an inbox of its own, in case an earlier one succeeds after all. */
static natsStatus subscribe(struct consumer *consumer, enum stream stream, struct shard shard,
                            struct consumer_start start, int64_t wait_ms) {
    natsInbox *inbox = NULL;
    natsSubscription_Destroy(consumer->subscription);
    consumer->subscription = NULL;
    natsStatus status = natsInbox_Create(&inbox);
    if (status == NATS_OK)
        status = natsConnection_SubscribeSync(&consumer->subscription, consumer->broker->connection, inbox);
    /* The window is the only limit on what waits in memory. */
    if (status == NATS_OK)
        status = natsSubscription_SetPendingLimits(consumer->subscription, -1, -1);
    if (status == NATS_OK)
        status = add_consumer(consumer, stream, shard, start, inbox, wait_ms);
    natsInbox_Destroy(inbox);
    return status;
}

bool consumer_init(struct consumer *consumer, struct broker *broker, enum stream stream, struct shard shard,
                   struct consumer_start start, const atomic_bool *cancelled, struct err *err) {
    *consumer = (struct consumer){.broker = broker};
    /* A cluster gives the consumer to a random server, even to one that has just died. Only silence tells. */
    natsStatus status = NATS_TIMEOUT;
    for (int64_t wait_ms = FIRST_WAIT_MS; status == NATS_TIMEOUT && wait_ms <= LAST_WAIT_MS && !*cancelled;
         wait_ms *= 2)
        status = subscribe(consumer, stream, shard, start, wait_ms);
    return status == NATS_OK || broker_fail(broker, status, "consume", err);
}

void consumer_deinit(struct consumer *consumer) {
    natsSubscription_Destroy(consumer->subscription);
}

static bool check_count(const struct consumer *consumer, uint64_t deliveries, struct err *err) {
    return deliveries == consumer->deliveries ||
           err_set(err, ERR_UNAVAILABLE, "%s: a message was lost on its way here", consumer->broker->url);
}

static bool header_number(natsMsg *message, const char *name, uint64_t *out) {
    const char *text;
    struct err ignored;
    return natsMsgHeader_Get(message, name, &text) == NATS_OK && text_to_u64(text, out, &ignored);
}

/* It tells how far the broker has looked, past the records of other shards. */
static bool take_heartbeat(struct consumer *consumer, natsMsg *message, struct err *err) {
    uint64_t deliveries, passed;
    if (!header_number(message, "Nats-Last-Consumer", &deliveries) ||
        !header_number(message, "Nats-Last-Stream", &passed))
        return true;
    if (!check_count(consumer, deliveries, err))
        return false;
    consumer->passed = MAX(consumer->passed, passed);
    /* One that was queued already may date from a full window. */
    if (consumer->waited_ms > 0)
        consumer->backlog = 0;
    return true;
}

static bool acknowledge(const struct consumer *consumer, const natsMsg *message, struct err *err) {
    natsStatus status = natsConnection_PublishString(consumer->broker->connection, natsMsg_GetReply(message), "+ACK");
    return status == NATS_OK || broker_fail(consumer->broker, status, "acknowledge", err);
}

static bool take_delivery(struct consumer *consumer, natsMsg **message, struct arrival *out, struct err *err) {
    jsMsgMetaData *meta = NULL;
    natsStatus status = natsMsg_GetMetaData(&meta, *message);
    if (status != NATS_OK)
        return broker_fail(consumer->broker, status, "read a delivery", err);
    jsMsgMetaData copy = *meta;
    jsMsgMetaData_Destroy(meta);
    consumer->deliveries++;
    if (!check_count(consumer, copy.Sequence.Consumer, err))
        return false;
    /* It has come before, and its acknowledgement is either lost or yet to be sent. */
    if (copy.NumDelivered > 1)
        return copy.Sequence.Stream > consumer->acknowledged || acknowledge(consumer, *message, err);
    consumer->passed = MAX(consumer->passed, copy.Sequence.Stream);
    consumer->backlog = copy.NumPending;
    struct bytes payload = message_payload(*message);
    *out = (struct arrival){.message = *message,
                            .sequence = copy.Sequence.Stream,
                            .time_ns = copy.Timestamp,
                            .record = memprofd__record__unpack(NULL, payload.len, payload.data)};
    *message = NULL;
    if (!out->record)
        err_fill(&out->err, ERR_MALFORMED, ERR_NO_OFFSET, "it is not a Record message");
    return true;
}

bool consumer_next(struct consumer *consumer, bool wait, struct arrival *out, struct err *err) {
    SCOPED(message_scoped) natsMsg *message = NULL;
    natsStatus status = natsSubscription_NextMsg(&message, consumer->subscription, wait ? MOMENT_MS : 0);
    if (status == NATS_TIMEOUT) {
        consumer->waited_ms += wait ? MOMENT_MS : 0;
        return consumer->waited_ms < SILENCE_MS ||
               err_set(err, ERR_UNAVAILABLE, "%s: the stream has gone silent", consumer->broker->url);
    }
    if (status != NATS_OK)
        return broker_fail(consumer->broker, status, "receive", err);
    const char *reply = natsMsg_GetReply(message);
    bool ok = reply && *reply ? take_delivery(consumer, &message, out, err) : take_heartbeat(consumer, message, err);
    consumer->waited_ms = 0;
    return ok;
}

bool consumer_acknowledge(struct consumer *consumer, const struct arrival *arrival, struct err *err) {
    consumer->acknowledged = arrival->sequence;
    return acknowledge(consumer, arrival->message, err);
}

void arrival_deinit(struct arrival *arrival) {
    if (arrival->record)
        memprofd__record__free_unpacked(arrival->record, NULL);
    natsMsg_Destroy(arrival->message);
    *arrival = (struct arrival){0};
}
