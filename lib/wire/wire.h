/* The socket protocol's framing, and its messages as the project's own types. See proto/memprofd.proto. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/wire_socket.h"
#include "lib/profile/envelope.h"
#include "proto/memprofd.pb-c.h"

/* Appends the length and the message. */
void wire_append(struct buf *out, const ProtobufCMessage *message);
/* Reads a length, and refuses one past the limit. */
bool wire_length(const uint8_t prefix[static WIRE_LENGTH_BYTES], uint32_t *length, struct err *err);

/* An envelope as a message. It borrows the envelope's strings. A zeroed one is empty. */
struct wire_envelope {
    Memprofd__Envelope message;
    Memprofd__Label *labels;
    Memprofd__MappedFile *mapped_files;
    Memprofd__MemoryFigure *memory;
};

bool wire_envelope_init(struct wire_envelope *out, const struct envelope *envelope, struct err *err);
void wire_envelope_deinit(struct wire_envelope *wire);
/* Checks the message, which may be NULL. *out starts as ENVELOPE_INIT, and the caller ends it even after a failure. */
bool wire_read_envelope(const Memprofd__Envelope *message, struct envelope *out, struct err *err);

/* Borrows the id's bytes. */
static inline ProtobufCBinaryData wire_build_id(const struct build_id *id) {
    return (ProtobufCBinaryData){id->len, (uint8_t *)id->bytes};
}

/* Borrows err->msg. */
Memprofd__Error wire_error(const struct err *err);
/* Fills *err from the message and returns false. */
bool wire_read_error(const Memprofd__Error *message, struct err *err);
