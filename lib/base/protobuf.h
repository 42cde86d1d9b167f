/* Reading protobuf fields where they lie, which is several times faster than unpacking a message. It allocates
 * nothing, so the agent uses it too. */
#pragma once

#include "lib/base/cursor.h"

enum protobuf_type { PROTOBUF_VARINT = 0, PROTOBUF_FIXED64 = 1, PROTOBUF_BYTES = 2, PROTOBUF_FIXED32 = 5 };
enum { PROTOBUF_TYPE_BITS = 3 };

struct protobuf_field {
    uint64_t number;
    enum protobuf_type type;
    uint64_t value; /* of a varint, else 0 */
    /* The content, with the positions of the enclosing cursor. A varint's is itself, so that repeated numbers read the
     * same whether packed or not. */
    struct cursor body;
};

static inline bool protobuf_next(struct cursor *c, struct protobuf_field *out, struct err *err) {
    size_t tag_at = c->pos;
    uint64_t tag, size = sizeof(uint64_t);
    const uint8_t *content;
    if (!cursor_varint(c, "a field's tag", &tag, err))
        return false;
    *out = (struct protobuf_field){
        .number = tag >> PROTOBUF_TYPE_BITS, .type = tag & ((1U << PROTOBUF_TYPE_BITS) - 1), .body = *c};
    switch (out->type) {
    case PROTOBUF_VARINT:
        if (!cursor_varint(c, "a number", &out->value, err))
            return false;
        out->body.len = c->pos;
        return true;
    case PROTOBUF_BYTES:
        if (!cursor_varint(c, "a field's length", &size, err))
            return false;
        break;
    case PROTOBUF_FIXED32:
        size = sizeof(uint32_t);
        break;
    case PROTOBUF_FIXED64:
        break;
    default:
        return err_at(err, ERR_MALFORMED, tag_at, "a field has the unknown protobuf type %d", (int)out->type);
    }
    out->body.pos = c->pos;
    if (!cursor_take(c, "a field", size, &content, err))
        return false;
    out->body.len = c->pos;
    return true;
}

static inline struct bytes protobuf_bytes(const struct protobuf_field *field) {
    return (struct bytes){field->body.base + field->body.pos, cursor_left(&field->body)};
}

/* Reads a message's plain numbers: values[N] is field N, or 0. Fields from `count` up are passed over. */
static inline bool protobuf_numbers(struct cursor message, uint64_t *values, size_t count, struct err *err) {
    memset(values, 0, count * sizeof *values);
    for (struct protobuf_field field; cursor_left(&message);) {
        if (!protobuf_next(&message, &field, err))
            return false;
        if (field.number < count)
            values[field.number] = field.value;
    }
    return true;
}
