/* Where a collector sends: another memprofd, or JetStream. Calls block. Thread: one at a time. */
#pragma once

#include "daemon/cluster/upstream_url.h"
#include "daemon/settings.h"
#include "lib/cluster/spool.h"
#include "lib/symbols/elf_file.h"

#include <stdatomic.h>

/* A file that the symbol store holds. */
struct symbol_offer {
    struct build_id build_id;
    bool is_part;
    const char *name;
    const char *key; /* the same on every host for the same content; letters and digits */
    const char *path;
    /* Only while it is being sent. */
    struct elf_file file;
    struct bytes content;
};

enum upstream_delivery {
    DELIVERY_FAILED,  /* worth trying again, through a new struct upstream */
    DELIVERY_REFUSED, /* the upstream works, and will not have this one */
    DELIVERY_DONE,
    DELIVERY_NEEDLESS, /* it has these symbols already */
};

struct upstream_options {
    const struct settings *settings; /* outlasts the upstream */
    const struct upstream_urls *urls;
    const atomic_bool *cancelled;
    /* The upstream has said that it has no more than this for a build id. */
    void (*wanted)(void *context, const struct build_id *build_id, enum symbol_quality held);
    void *context;
};

/* *err is filled for the first two kinds of delivery. */
struct upstream {
    enum upstream_delivery (*send_packed)(struct upstream *upstream, const struct spool_item *item, struct err *err);
    enum upstream_delivery (*send_symbols)(struct upstream *upstream, const struct symbol_offer *offer,
                                           struct err *err);
    void (*destroy)(struct upstream *upstream);
};

/* These read the files that the settings name, and connect on first use. */
bool upstream_create_http(const struct upstream_options *options, struct upstream **out, struct err *err);
bool upstream_create_nats(const struct upstream_options *options, struct upstream **out, struct err *err);
