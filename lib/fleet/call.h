/* One question to one member's store, as it travels and as it is served. A request is the share, the selection with its
 * two clocks, and then the call's own arguments. */
#pragma once

#include "lib/base/coder.h"
#include "lib/fleet/members.h"
#include "lib/select/select.h"
#include "lib/symbols/symbols.h"

/* What a daemon serves calls from. */
struct peer_host {
    struct store *store;
    struct symbols *symbols;
    const struct shard_state *aggregator; /* NULL unless it is one */
    struct delete_stream *stream;         /* likewise */
    bool may_delete;                      /* the asker has the right to administer */
    struct reservation *reservation;
    const atomic_bool *cancelled;
};

struct serving {
    const struct peer_host *host;
    struct store_reader *reader;
    const struct selection *selection; /* narrowed to the share */
    struct coder arguments, answer;
};

struct peer_call {
    const char *name;
    /* Reads all its arguments, and checks them with coder_end() before it acts. */
    bool (*serve)(struct serving *serving, struct err *err);
};

/* Appends a request. */
void call_encode(struct service_share share, const struct selection *selection, struct bytes arguments,
                 struct buf *out);
/* Appends the answer. The reader reads the host's store alone. */
bool call_serve(const struct peer_call *call, const struct peer_host *host, struct store_reader *reader,
                struct bytes request, struct buf *out, struct err *err);

/* A selection without its clocks, from another daemon. *out starts as SELECTION_INIT. */
bool call_decode_selection(struct bytes encoded, struct selection *out, struct err *err);

/* A request travels as the value of a parameter, in hex. Both append; the first also leaves a NUL. */
void call_to_text(struct bytes request, struct buf *out);
bool call_from_text(const char *text, struct buf *out, struct err *err);
