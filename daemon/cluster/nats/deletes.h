/* Publishes an aggregator's deletes in the stream of profiles. */
#pragma once

#include "daemon/daemon.h"
#include "lib/base/text.h"
#include "lib/fleet/deletion.h"

struct nats_deletes {
    struct delete_stream base;
    struct daemon *daemon;
    struct settings *settings;
    struct short_text name;
};

/* Sets daemon->delete_stream. */
void nats_deletes_init(struct nats_deletes *deletes, struct daemon *daemon);
void nats_deletes_deinit(struct nats_deletes *deletes);
