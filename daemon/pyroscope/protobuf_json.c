#include "daemon/pyroscope/protobuf_json.h"

#include "lib/base/json.h"
#include "lib/base/protobuf.h"
#include "lib/base/text.h"
#include "lib/base/vec.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <nettle/base64.h>

/* Messages nest as deep as their schemas do, which is not far. NOLINTBEGIN(misc-no-recursion) */

static struct short_text camel_case(const char *name) {
    struct short_text camel = {0};
    for (size_t i = 0, len = 0; name[i] && len + 1 < sizeof camel.s; i++)
        if (name[i] != '_')
            camel.s[len++] = (char)(i && name[i - 1] == '_' ? toupper(name[i]) : name[i]);
    return camel;
}

static void put_tag(struct buf *out, uint64_t number, enum protobuf_type type) {
    buf_varint(out, number << PROTOBUF_TYPE_BITS | type);
}

void protobuf_put_bytes(struct buf *out, uint64_t number, struct bytes content) {
    put_tag(out, number, PROTOBUF_BYTES);
    buf_varint(out, content.len);
    buf_append(out, content.data, content.len);
}

static bool read_integer(const json_t *value, int64_t *out, struct err *err) {
    const char *text = json_string_value(value);
    double real = json_real_value(value);
    char *end = NULL;
    errno = 0;
    *out = text ? strtoll(text, &end, 10) : json_integer_value(value);
    if (json_is_real(value) && real == trunc(real) && fabs(real) < (double)INT64_MAX) {
        *out = (int64_t)real;
        return true;
    }
    return json_is_integer(value) || (text && end > text && !*end && !errno) ||
           err_set(err, ERR_MALFORMED, "expected a whole number");
}

static bool read_double(const json_t *value, double *out, struct err *err) {
    const char *text = json_string_value(value);
    char *end = NULL;
    *out = text ? strtod(text, &end) : json_number_value(value);
    return json_is_number(value) || (text && end > text && !*end) || err_set(err, ERR_MALFORMED, "expected a number");
}

static bool read_varint(const ProtobufCFieldDescriptor *field, const json_t *value, int64_t *out, struct err *err) {
    if (field->type == PROTOBUF_C_TYPE_BOOL) {
        *out = json_is_true(value);
        return json_is_boolean(value) || err_set(err, ERR_MALFORMED, "expected true or false");
    }
    if (field->type != PROTOBUF_C_TYPE_ENUM || !json_is_string(value))
        return read_integer(value, out, err);
    const ProtobufCEnumValue *known =
        protobuf_c_enum_descriptor_get_value_by_name(field->descriptor, json_string_value(value));
    *out = known ? known->value : 0;
    return known || err_set(err, ERR_UNSUPPORTED, "%.64s is not supported", json_string_value(value));
}

/* Either alphabet may be used, and the padding may be left out. */
static bool read_base64(const char *text, size_t len, struct buf *out, struct err *err) {
    struct base64_decode_ctx state;
    (strpbrk(text, "-_") ? base64url_decode_init : base64_decode_init)(&state);
    uint8_t *room = buf_room(out, BASE64_DECODE_LENGTH(len) + 1);
    return buf_ok(out, err) &&
           (base64_decode_update(&state, &out->len, room, len, text) || err_set(err, ERR_MALFORMED, "expected base64"));
}

static bool put_value(const ProtobufCFieldDescriptor *field, const json_t *value, struct buf *out, struct err *err) {
    SCOPED(buf_deinit) struct buf content = {0};
    const char *text = json_string_value(value);
    union {
        double real;
        int64_t whole;
    } number;
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
        if (!text)
            return err_set(err, ERR_MALFORMED, "expected a string");
        if (field->type == PROTOBUF_C_TYPE_STRING)
            buf_append(&content, text, json_string_length(value));
        else if (!read_base64(text, json_string_length(value), &content, err))
            return false;
        break;
    case PROTOBUF_C_TYPE_MESSAGE:
        if (!protobuf_from_json(field->descriptor, value, &content, err))
            return false;
        break;
    case PROTOBUF_C_TYPE_DOUBLE:
        if (!read_double(value, &number.real, err))
            return false;
        put_tag(out, field->id, PROTOBUF_FIXED64);
        buf_u64le(out, (uint64_t)number.whole);
        return true;
    default:
        if (!read_varint(field, value, &number.whole, err))
            return false;
        put_tag(out, field->id, PROTOBUF_VARINT);
        buf_varint(out, (uint64_t)number.whole);
        return true;
    }
    protobuf_put_bytes(out, field->id, buf_bytes(&content));
    return buf_ok(&content, err);
}

static bool put_field(const ProtobufCFieldDescriptor *field, const json_t *value, struct buf *out, struct err *err) {
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return put_value(field, value, out, err);
    if (!json_is_array(value))
        return err_set(err, ERR_MALFORMED, "expected an array");
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!put_value(field, json_array_get(value, i), out, err))
            return false;
    return true;
}

bool protobuf_from_json(const ProtobufCMessageDescriptor *descriptor, const json_t *object, struct buf *out,
                        struct err *err) {
    if (!json_is_object(object))
        return err_set(err, ERR_MALFORMED, "expected an object");
    for (unsigned i = 0; i < descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
        const json_t *value = json_object_get(object, field->name);
        value = value ? value : json_object_get(object, camel_case(field->name).s);
        if (value && !json_is_null(value) && !put_field(field, value, out, err))
            return err_prefix(err, "%s", camel_case(field->name).s);
    }
    return buf_ok(out, err);
}

static size_t value_bytes(const ProtobufCFieldDescriptor *field) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        return sizeof(protobuf_c_boolean);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    default:
        return sizeof(uint64_t);
    }
}

static bool is_default(const ProtobufCFieldDescriptor *field, const void *value) {
    static const uint64_t zero;
    return field->type == PROTOBUF_C_TYPE_STRING ? !**(const char *const *)value
                                                 : memcmp(value, &zero, value_bytes(field)) == 0;
}

/* Takes over `value`. */
static bool write_json(json_t *value, struct buf *out, struct err *err) {
    json_auto_t *owned = value;
    return json_write(owned, JSON_ENCODE_ANY, out, err);
}

static bool write_value(const ProtobufCFieldDescriptor *field, const void *value, struct buf *out, struct err *err) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        return protobuf_to_json(*(const ProtobufCMessage *const *)value, out, err);
    case PROTOBUF_C_TYPE_STRING:
        return write_json(json_of_text(*(const char *const *)value), out, err);
    case PROTOBUF_C_TYPE_DOUBLE:
        return write_json(json_real(*(const double *)value), out, err);
    case PROTOBUF_C_TYPE_BOOL:
        return write_json(json_boolean(*(const protobuf_c_boolean *)value), out, err);
    case PROTOBUF_C_TYPE_INT64:
        buf_printf(out, "\"%" PRId64 "\"", *(const int64_t *)value);
        return true;
    default:
        buf_printf(out, "\"%" PRIu64 "\"", *(const uint64_t *)value);
        return true;
    }
}

bool protobuf_to_json(const ProtobufCMessage *message, struct buf *out, struct err *err) {
    const char *base = (const char *)message, *separator = "";
    buf_u8(out, '{');
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        const void *member = base + field->offset, *counter = base + field->quantifier_offset;
        const char *values = repeated ? *(const char *const *)member : member;
        size_t count = repeated ? *(const size_t *)counter : !is_default(field, member);
        if (!count)
            continue;
        buf_printf(out, "%s\"%s\":%s", separator, camel_case(field->name).s, repeated ? "[" : "");
        for (size_t n = 0; n < count; n++) {
            buf_append(out, ",", n > 0);
            if (!write_value(field, values + (n * value_bytes(field)), out, err))
                return false;
        }
        buf_append(out, "]", repeated);
        separator = ",";
    }
    buf_u8(out, '}');
    return buf_ok(out, err);
}

/* NOLINTEND(misc-no-recursion) */
