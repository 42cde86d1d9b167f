/* A way to a daemon: its Unix socket, or HTTP. Calls block. Thread: one at a time; open one for each thread.
 * A daemon that is away gives ERR_UNAVAILABLE, and the next call connects again. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/params.h"
#include "lib/profile/envelope.h"
#include "proto/memprofd.pb-c.h"

#include <stdio.h>

/* Bytes to send: `len` of them from `offset` of a regular file; or `head` and then a pipe to its end. */
struct payload {
    struct bytes head; /* what was read from the pipe already */
    int fd;
    uint64_t offset, len; /* len is PAYLOAD_TO_THE_END for a pipe */
    /* Told of each further run of bytes that went out; may be NULL. */
    void (*progress)(void *context, uint64_t bytes);
    void *context;
};

#define PAYLOAD_TO_THE_END UINT64_MAX

/* Called for each acknowledged dump, also when a later one is refused. */
typedef void receipt_fn(void *context, const Memprofd__Receipt *receipt);

struct connection {
    /* The caller owns *answer. `body` takes the file of a command that gives one, and is NULL for the others. */
    bool (*query)(struct connection *connection, const char *command, const struct params *params, FILE *body,
                  json_t **answer, struct err *err);
    bool (*send_dumps)(struct connection *connection, const struct envelope *envelope, const struct payload *payload,
                       receipt_fn *on_receipt, void *context, struct err *err);
    /* `part_of` is NULL, or the binary that this .dwo file belongs to. The caller owns *answer. */
    bool (*send_symbols)(struct connection *connection, const char *name, const struct build_id *part_of,
                         const struct payload *payload, json_t **answer, struct err *err);
    void (*destroy)(struct connection *connection);
};

/* Takes the address of the pointer, which may be NULL, so that it serves SCOPED. */
static inline void connection_close(struct connection **connection) {
    if (*connection)
        (*connection)->destroy(*connection);
    *connection = NULL;
}
