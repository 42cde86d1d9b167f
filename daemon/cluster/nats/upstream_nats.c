#include "daemon/cluster/nats/record.h"
#include "daemon/cluster/upstream.h"
#include "lib/cluster/packed_dump.h"
#include "lib/remote/compressor.h"
#include "lib/wire/wire.h"

struct nats_upstream {
    struct upstream base;
    const atomic_bool *cancelled;
    struct broker *broker;
    bool has_stream[STREAM_COUNT];
};

static enum upstream_delivery deliver(struct nats_upstream *nats, enum stream stream, struct subject subject,
                                      Memprofd__Record record, struct remote_file body, struct err *err) {
    struct stream_facts facts;
    bool published;
    if (!broker_connect(nats->broker, err) ||
        (!nats->has_stream[stream] && !broker_need_stream(nats->broker, stream, &facts, err)))
        return DELIVERY_FAILED;
    nats->has_stream[stream] = true;
    if (!record_publish(nats->broker, stream, subject.s, record, &body, nats->cancelled, &published, err))
        return err->cause == ERR_LIMIT ? DELIVERY_REFUSED : DELIVERY_FAILED;
    return published ? DELIVERY_DONE : DELIVERY_NEEDLESS;
}

static enum upstream_delivery send_packed(struct upstream *upstream, const struct spool_item *item, struct err *err) {
    struct nats_upstream *nats = (struct nats_upstream *)upstream;
    struct bytes rest = item->packed;
    Memprofd__Record record = MEMPROFD__RECORD__INIT;
    record.size = packed_dump_content_bytes(item->packed);
    return deliver(nats, STREAM_PROFILES, subject_of_service(nats->broker->settings, item->service), record,
                   remote_file_over(&rest), err);
}

static enum upstream_delivery send_symbols(struct upstream *upstream, const struct symbol_offer *offer,
                                           struct err *err) {
    struct nats_upstream *nats = (struct nats_upstream *)upstream;
    struct bytes rest = offer->content;
    struct remote_file file = remote_file_over(&rest);
    SCOPED(compressor_deinit) struct compressor compressor = {0};
    if (!compressor_init(&compressor, (struct bytes){0}, &file, err))
        return DELIVERY_FAILED;
    Memprofd__Record record = MEMPROFD__RECORD__INIT;
    record.size = file.size;
    record.name = (char *)offer->name;
    if (offer->is_part)
        record.part_of = wire_build_id(&offer->build_id);
    return deliver(nats, STREAM_SYMBOLS, subject_of_symbols(nats->broker->settings, &offer->build_id, offer->key),
                   record, compressor_output(&compressor), err);
}

static void destroy(struct upstream *upstream) {
    broker_close(&((struct nats_upstream *)upstream)->broker);
    free(upstream);
}

bool upstream_create_nats(const struct upstream_options *options, struct upstream **out, struct err *err) {
    struct nats_upstream *nats = malloc(sizeof *nats);
    if (!nats)
        return err_nomem(err);
    *nats = (struct nats_upstream){.base = {send_packed, send_symbols, destroy}, .cancelled = options->cancelled};
    if (!broker_create(options->settings, &nats->broker, err)) {
        free(nats);
        return false;
    }
    *out = &nats->base;
    return true;
}
