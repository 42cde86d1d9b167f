/* Writes the few messages of proto/memprofd.proto that the agent sends. A zeroed one is empty and ready. Once memory
 * is short it ignores all writes and `failed` says so. */
#pragma once

#include "lib/runtime/common/region.h"

enum client_kind { CLIENT_HELLO = 1, CLIENT_UPLOAD, CLIENT_SYMBOL_FILE, CLIENT_CHUNK, CLIENT_END };

struct message {
    struct region bytes;
    bool failed;
};

void message_deinit(struct message *message);
/* Starts again, with the frame of a ClientMessage of that kind; message_finish() completes it. */
void message_begin(struct message *message, enum client_kind kind);
void message_finish(struct message *message);

void message_number(struct message *message, unsigned field, uint64_t value);
void message_bytes(struct message *message, unsigned field, const void *data, size_t len);
void message_text(struct message *message, unsigned field, const char *text);
/* The fields that are written between these two make an inner message. */
size_t message_open(struct message *message, unsigned field);
void message_close(struct message *message, size_t opened);
