#include "lib/runtime/agent/message.h"

#include "lib/base/buf.h"
#include "lib/base/protobuf.h"
#include "lib/base/wire_socket.h"

/* A length is written before it is known, as a varint padded to hold the largest message. */
enum { LENGTH_BYTES = 3, DIGIT_BITS = 7, MORE = 0x80 };

void message_deinit(struct message *message) {
    region_deinit(&message->bytes);
}

static void put(struct message *message, const void *data, size_t len) {
    struct err err;
    message->failed = message->failed || message->bytes.len + len > WIRE_MAX_MESSAGE_BYTES ||
                      !region_append(&message->bytes, data, len, &err);
}

static void put_varint(struct message *message, uint64_t value) {
    uint8_t digits[VARINT_MAX_BYTES];
    put(message, digits, (size_t)(varint_put(digits, value) - digits));
}

void message_number(struct message *message, unsigned field, uint64_t value) {
    put_varint(message, (field << PROTOBUF_TYPE_BITS) | PROTOBUF_VARINT);
    put_varint(message, value);
}

size_t message_open(struct message *message, unsigned field) {
    put_varint(message, (field << PROTOBUF_TYPE_BITS) | PROTOBUF_BYTES);
    put(message, (uint8_t[LENGTH_BYTES]){0}, LENGTH_BYTES);
    return message->bytes.len;
}

void message_close(struct message *message, size_t opened) {
    size_t len = message->bytes.len - opened;
    for (size_t i = 0; !message->failed && i < LENGTH_BYTES; i++, len >>= DIGIT_BITS)
        message->bytes.data[opened - LENGTH_BYTES + i] = (uint8_t)((len % MORE) | (i + 1 < LENGTH_BYTES ? MORE : 0));
}

void message_bytes(struct message *message, unsigned field, const void *data, size_t len) {
    size_t opened = message_open(message, field);
    put(message, data, len);
    message_close(message, opened);
}

void message_text(struct message *message, unsigned field, const char *text) {
    message_bytes(message, field, text, strlen(text));
}

void message_begin(struct message *message, enum client_kind kind) {
    message->bytes.len = 0;
    message->failed = false;
    put(message, (uint8_t[WIRE_LENGTH_BYTES]){0}, WIRE_LENGTH_BYTES);
    message_open(message, kind);
}

void message_finish(struct message *message) {
    enum { TAG_BYTES = 1 };
    uint32_t len = htole32((uint32_t)(message->bytes.len - WIRE_LENGTH_BYTES));
    message_close(message, WIRE_LENGTH_BYTES + TAG_BYTES + LENGTH_BYTES);
    if (!message->failed)
        memcpy(message->bytes.data, &len, sizeof len);
}
