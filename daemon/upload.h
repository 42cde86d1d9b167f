/* A file on its way in, whatever carries it: dumps for the store, or symbols. The transport has checked RIGHT_SEND.
 *
 *     upload_dumps(daemon, &envelope, size, &events, context, &upload, &err);
 *     while (there are bytes) {
 *         struct room room = upload_room(upload);   // if it is empty, stop reading until `resume` or `done`
 *         upload_wrote(upload, read(fd, room.data, room.len));
 *     }
 *     upload_end(upload);                           // then wait for `done`
 *     upload_release(upload);
 *
 * Thread: the loop's. Events come from the loop, never from inside one of these calls, and may call any of them. */
#pragma once

#include "daemon/daemon.h"
#include "lib/profile/envelope.h"
#include "proto/memprofd.pb-c.h"

struct room {
    uint8_t *data;
    size_t len;
};

/* What an event is given lasts for that call only. */
struct upload_events {
    /* A dump is durable. Receipts come in the file's order, and `done` follows the last one at once. May be NULL. */
    void (*receipt)(void *context, const Memprofd__Receipt *receipt, bool is_last);
    /* upload_room() was empty, and is worth asking again. */
    void (*resume)(void *context);
    /* The last event. `err` is NULL on success. A refusal can come before upload_end(); the dumps before the refused
     * one have had their receipts, and its offset counts from the start of the file. `answer` is a symbol file's
     * "build_id", "symbols" and "changed", and otherwise NULL. */
    void (*done)(void *context, const struct err *err, const json_t *answer);
};

struct upload;

/* `size` is exactly the number of bytes that will follow, or 0 if that is not known. `events` must outlast the upload.
 * These fail at once if the daemon is stopping, and for a symbol file past max-symbol-size. Arguments are copied. */
bool upload_dumps(struct daemon *daemon, const struct envelope *envelope, uint64_t size,
                  const struct upload_events *events, void *context, struct upload **out, struct err *err);
/* Before its first byte: a pprof profile of another kind, such as a CPU profile, is then no failure. It is counted, and
 * gets no receipt. */
void upload_pass_over_others(struct upload *upload);
/* `part_of` is NULL, or the binary that this .dwo file belongs to. */
bool upload_symbols(struct daemon *daemon, const char *name, const struct build_id *part_of, uint64_t size,
                    const struct upload_events *events, void *context, struct upload **out, struct err *err);

/* Where the next bytes belong, valid until control returns to the loop. Ask only when bytes are waiting. It is empty
 * while the upload is paused or has failed; `resume` or `done` then follows. */
struct room upload_room(struct upload *upload);
/* That many bytes, perhaps 0, are now at the start of the room. */
void upload_wrote(struct upload *upload, size_t len);
/* Both steps, for bytes that lie elsewhere. Returns how many it took; fewer than all means that the room was empty. */
size_t upload_write(struct upload *upload, struct bytes bytes);
/* Whether it holds no part of a dump: every byte so far belongs to one that has arrived whole. */
bool upload_is_between_dumps(const struct upload *upload);
/* No more bytes will come. */
void upload_end(struct upload *upload);
/* Gives up the upload, at any moment, and no event follows. Dumps that have arrived whole are still stored. Accepts
 * NULL. */
void upload_release(struct upload *upload);
