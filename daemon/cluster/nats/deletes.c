#include "daemon/cluster/nats/deletes.h"

#include "daemon/cluster/nats/record.h"
#include "lib/base/cancel.h"
#include "lib/cluster/spool.h"

#include <unistd.h>

enum { SPOOL_WAIT_MS = 10000, POLL_US = 10000 };

/* What was sent straight to this aggregator must be in the stream before the delete, or it would come back. */
static bool await_spool(struct spool *spool, const atomic_bool *cancelled, struct err *err) {
    int64_t now_ms = time_now_ms(), until_ms = time_monotonic_ms() + SPOOL_WAIT_MS;
    for (int64_t oldest_ms; (oldest_ms = spool_figures(spool).oldest_ms) != TIME_NONE && oldest_ms <= now_ms;
         usleep(POLL_US)) {
        if (!not_cancelled(cancelled, err))
            return false;
        if (time_monotonic_ms() > until_ms)
            return err_set(err, ERR_UNAVAILABLE,
                           "profiles that this aggregator has received still wait to be published");
    }
    return true;
}

static bool publish_one(struct broker *broker, struct service_deletion *deletion, struct err *err) {
    Memprofd__Record record = MEMPROFD__RECORD__INIT;
    record.deletion = (ProtobufCBinaryData){deletion->encoded.len, deletion->encoded.data};
    SCOPED(free_scoped) uint8_t *packed = malloc(memprofd__record__get_packed_size(&record));
    return (packed || err_nomem(err)) &&
           broker_publish(broker, subject_of_service(broker->settings, deletion->service).s, NULL,
                          (struct bytes){packed, memprofd__record__pack(&record, packed)}, &deletion->sequence, err);
}

static bool publish(struct delete_stream *stream, struct service_deletion *deletions, size_t count,
                    const atomic_bool *cancelled, struct err *err) {
    const struct nats_deletes *deletes = (struct nats_deletes *)stream;
    SCOPED(broker_close) struct broker *broker = NULL;
    if (!broker_create(deletes->settings, &broker, err) || !broker_connect(broker, err) ||
        !await_spool(deletes->daemon->spool, cancelled, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!publish_one(broker, &deletions[i], err))
            return false;
    return true;
}

void nats_deletes_init(struct nats_deletes *deletes, struct daemon *daemon) {
    *deletes = (struct nats_deletes){{deletes->name.s, PTHREAD_MUTEX_INITIALIZER, publish},
                                     daemon,
                                     settings_retain(daemon->settings),
                                     stream_name(daemon->settings, STREAM_PROFILES)};
    daemon->delete_stream = &deletes->base;
}

void nats_deletes_deinit(struct nats_deletes *deletes) {
    settings_release(deletes->settings);
}
