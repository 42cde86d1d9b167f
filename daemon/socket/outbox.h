/* What a session has yet to send: messages, and a file that is read a chunk at a time as the client takes it. Start
 * from OUTBOX_INIT. */
#pragma once

#include "daemon/ask.h"
#include "lib/base/symbol_quality.h"
#include "proto/memprofd.pb-c.h"

struct outbox {
    struct buf ready;
    size_t sent; /* of `ready` */
    int file;
    uint64_t file_bytes, file_sent;
    struct buf answer; /* to follow the file */
    bool discarding;
};

#define OUTBOX_INIT {.file = -1}

void outbox_deinit(struct outbox *outbox);
void outbox_hello(struct outbox *outbox);
void outbox_receipt(struct outbox *outbox, const Memprofd__Receipt *receipt);
/* `err` is NULL on success, and `json` may be empty. */
void outbox_done(struct outbox *outbox, const struct err *err, struct bytes json);
void outbox_symbols_done(struct outbox *outbox, enum symbol_quality held, struct bytes json);
/* The file, if there is one, and Done. Nothing else may be added until the outbox is empty. */
void outbox_reply(struct outbox *outbox, struct reply *reply);
/* Drops what it holds and whatever is added, for a client that can no longer read. */
void outbox_discard(struct outbox *outbox);

/* The next bytes to send, which are none only if nothing is left, or if memory was short: see ready.failed. */
struct bytes outbox_peek(const struct outbox *outbox);
void outbox_sent(struct outbox *outbox, size_t len);
