/* Bodies of any size as records and pieces, and the subjects that say whose they are; see proto/stream.proto. */
#pragma once

#include "daemon/cluster/nats/broker.h"
#include "lib/cluster/shard.h"
#include "lib/remote/remote.h"
#include "proto/stream.pb-c.h"

struct subject {
    char s[256];
};

struct subject subject_of_service(const struct settings *settings, const char *service);
struct subject subject_of_symbols(const struct settings *settings, const struct build_id *build_id, const char *key);
/* Matches the records that the shard needs. */
struct subject subject_filter(const struct settings *settings, enum stream stream, struct shard shard);

/* Publishes the body, and then `record`, whose pieces and rest it fills in. A symbol file that the stream has, or gets
 * meanwhile from another host, is not published, and *published is then false. */
bool record_publish(struct broker *broker, enum stream stream, const char *subject, Memprofd__Record record,
                    const struct remote_file *body, const atomic_bool *cancelled, bool *published, struct err *err);

/* Calls `take` with each part of the body in turn. */
typedef bool body_fn(void *context, struct bytes part, struct err *err);
bool record_read_body(struct broker *broker, enum stream stream, const Memprofd__Record *record,
                      const atomic_bool *cancelled, body_fn *take, void *context, struct err *err);
