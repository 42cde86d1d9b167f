#include "daemon/socket/outbox.h"

#include "lib/wire/wire.h"

#include <sys/param.h>
#include <unistd.h>

enum { CHUNK_BYTES = 256 << 10 };

static void add(struct outbox *outbox, Memprofd__DaemonMessage message) {
    message.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&memprofd__daemon_message__descriptor);
    if (!outbox->discarding)
        wire_append(&outbox->ready, &message.base);
}

static void drop_file(struct outbox *outbox) {
    fd_scoped(&outbox->file);
    outbox->file = -1;
    buf_deinit(&outbox->answer);
    outbox->answer = (struct buf){0};
}

void outbox_deinit(struct outbox *outbox) {
    drop_file(outbox);
    buf_deinit(&outbox->ready);
    *outbox = (struct outbox)OUTBOX_INIT;
}

void outbox_discard(struct outbox *outbox) {
    outbox_deinit(outbox);
    outbox->discarding = true;
}

void outbox_hello(struct outbox *outbox) {
    Memprofd__Hello hello = MEMPROFD__HELLO__INIT;
    hello.version = WIRE_VERSION;
    hello.software = "memprofd " MEMPROFD_VERSION;
    add(outbox, (Memprofd__DaemonMessage){.kind_case = MEMPROFD__DAEMON_MESSAGE__KIND_HELLO, .hello = &hello});
}

void outbox_receipt(struct outbox *outbox, const Memprofd__Receipt *receipt) {
    add(outbox, (Memprofd__DaemonMessage){.kind_case = MEMPROFD__DAEMON_MESSAGE__KIND_RECEIPT,
                                          .receipt = (Memprofd__Receipt *)receipt});
}

static void add_done(struct outbox *outbox, Memprofd__Done done, struct bytes json) {
    done.json_size = json.len;
    add(outbox, (Memprofd__DaemonMessage){.kind_case = MEMPROFD__DAEMON_MESSAGE__KIND_DONE, .done = &done});
    if (json.len > 0 && !outbox->discarding)
        buf_append(&outbox->ready, json.data, json.len);
}

void outbox_done(struct outbox *outbox, const struct err *err, struct bytes json) {
    Memprofd__Done done = MEMPROFD__DONE__INIT;
    Memprofd__Error error;
    if (err) {
        error = wire_error(err);
        done.error = &error;
    }
    add_done(outbox, done, json);
}

void outbox_symbols_done(struct outbox *outbox, enum symbol_quality held, struct bytes json) {
    Memprofd__Done done = MEMPROFD__DONE__INIT;
    done.held = (Memprofd__WantedSymbols__Quality)held;
    add_done(outbox, done, json);
}

static void add_next_of_file(struct outbox *outbox) {
    Memprofd__Chunk chunk = MEMPROFD__CHUNK__INIT;
    chunk.size = (uint32_t)MIN(outbox->file_bytes - outbox->file_sent, CHUNK_BYTES);
    if (chunk.size == 0) {
        outbox_done(outbox, NULL, buf_bytes(&outbox->answer));
        drop_file(outbox);
        return;
    }
    size_t start = outbox->ready.len;
    add(outbox, (Memprofd__DaemonMessage){.kind_case = MEMPROFD__DAEMON_MESSAGE__KIND_CHUNK, .chunk = &chunk});
    uint8_t *room = buf_room(&outbox->ready, chunk.size);
    if (room && pread(outbox->file, room, chunk.size, (off_t)outbox->file_sent) == chunk.size) {
        outbox->ready.len += chunk.size;
        outbox->file_sent += chunk.size;
        return;
    }
    struct err err;
    err_fill(&err, ERR_IO, ERR_NO_OFFSET, "cannot read the spooled answer back");
    outbox->ready.len = start;
    outbox_done(outbox, &err, (struct bytes){0});
    drop_file(outbox);
}

void outbox_reply(struct outbox *outbox, struct reply *reply) {
    if (reply->file < 0 || outbox->discarding) {
        outbox_done(outbox, reply->err, buf_bytes(&reply->json));
        return;
    }
    outbox->file = reply->file;
    outbox->file_bytes = reply->file_bytes;
    outbox->file_sent = 0;
    outbox->answer = reply->json;
    reply->file = -1;
    reply->json = (struct buf){0};
    add_next_of_file(outbox);
}

struct bytes outbox_peek(const struct outbox *outbox) {
    if (outbox->ready.failed || outbox->ready.len == 0)
        return (struct bytes){0};
    return (struct bytes){outbox->ready.data + outbox->sent, outbox->ready.len - outbox->sent};
}

void outbox_sent(struct outbox *outbox, size_t len) {
    outbox->sent += len;
    if (outbox->sent < outbox->ready.len)
        return;
    outbox->sent = outbox->ready.len = 0;
    if (outbox->file >= 0)
        add_next_of_file(outbox);
    else
        outbox_deinit(outbox);
}
