/* Protobuf's JSON mapping, for any message whose fields are strings, bytes, messages, enums, booleans, doubles or
 * 64-bit integers. Thread: any. */
#pragma once

#include "lib/base/buf.h"

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>

/* Appends the binary form. A member may have its field's name or that in camel case; unknown ones are passed over. An
 * error names the member. */
bool protobuf_from_json(const ProtobufCMessageDescriptor *descriptor, const json_t *object, struct buf *out,
                        struct err *err);
/* Appends JSON text, in which 64-bit integers are strings and defaults are left out. It writes no bytes or enums. */
bool protobuf_to_json(const ProtobufCMessage *message, struct buf *out, struct err *err);

/* Appends a string, a message or packed numbers as one field. */
void protobuf_put_bytes(struct buf *out, uint64_t number, struct bytes content);
