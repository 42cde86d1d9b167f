/* A delete in the form in which it reaches other daemons: through the stream, and straight from a peer. It is about one
 * service, and names no profile by its id, as those are each store's own. proto/stream.proto has the format. */
#pragma once

#include "lib/fleet/fleet.h"

#include <pthread.h>

struct service_deletion {
    const char *service;
    struct buf encoded;
    uint64_t sequence; /* in the stream; 0 if it is not there */
};

typedef VEC(struct service_deletion) deletion_list;

/* An aggregator's stream of profiles, as the daemon provides it. Thread: any. */
struct delete_stream {
    const char *name;
    pthread_mutex_t applying; /* held while records are applied, until the bookmark says so */
    /* Sets the sequence number of each. Blocks. */
    bool (*publish)(struct delete_stream *stream, struct service_deletion *deletions, size_t count,
                    const atomic_bool *cancelled, struct err *err);
};

extern const struct peer_call call_delete;

void deletion_list_deinit(deletion_list *list);
/* Adds the delete of what the selection has of that service, which it borrows. */
bool deletion_list_add(deletion_list *list, struct store_reader *reader, const struct selection *selection,
                       const char *service, struct err *err);

/* For a record of the stream. */
bool deletion_apply(struct store *store, struct bytes encoded, struct err *err);
/* Applies them to this daemon now, so that the next answer shows them, except those that the stream has brought. */
bool deletions_apply_ahead(const struct peer_host *host, const deletion_list *list, struct err *err);
/* The same on the listed peers. One that fails is lost, and the others are done all the same. */
bool deletions_pass_on(struct fleet *fleet, const deletion_list *list, struct member_answers *peers, struct err *err);
