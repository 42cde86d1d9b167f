#include "lib/base/coder.h"

#include "lib/base/times.h"

#include <math.h>
#include <sys/param.h>

bool coder_end(const struct coder *c, struct err *err) {
    if (c->out)
        return buf_ok(c->out, err);
    return (!c->failed && !cursor_left(&c->in)) || err_at(err, ERR_MALFORMED, c->in.pos, "a message cannot be decoded");
}

uint64_t code_number(struct coder *c, uint64_t value, uint64_t most) {
    struct err ignored;
    if (c->out) {
        buf_varint(c->out, value);
        return value;
    }
    return coder_require(c, !c->failed && cursor_varint(&c->in, "a number", &value, &ignored) && value <= most) ? value
                                                                                                                : 0;
}

void code_wide(struct coder *c, unsigned __int128 *value) {
    enum { HALF_BITS = 64 };
    uint64_t low = code_number(c, (uint64_t)*value, UINT64_MAX);
    *value = (unsigned __int128)code_number(c, (uint64_t)(*value >> HALF_BITS), UINT64_MAX) << HALF_BITS | low;
}

size_t code_count(struct coder *c, size_t count) {
    count = code_number(c, count, SIZE_MAX);
    return c->out || coder_require(c, count <= cursor_left(&c->in)) ? count : 0;
}

void code_time(struct coder *c, int64_t *time_ms) {
    uint64_t code = *time_ms == TIME_NONE ? 0 : (uint64_t)MIN(MAX(*time_ms, 0), CODER_LAST_MS) + 1;
    code = code_number(c, code, (uint64_t)CODER_LAST_MS + 1);
    *time_ms = code ? (int64_t)code - 1 : TIME_NONE;
}

void code_real(struct coder *c, double *value) {
    uint64_t bits;
    memcpy(&bits, value, sizeof bits);
    CODE(c, bits, UINT64_MAX);
    memcpy(value, &bits, sizeof bits);
    if (!coder_require(c, isfinite(*value)))
        *value = 0;
}

void code_bytes(struct coder *c, struct bytes *bytes) {
    bytes->len = code_count(c, bytes->len);
    if (c->out) {
        buf_append(c->out, bytes->data, bytes->len);
        return;
    }
    bytes->data = bytes->len ? c->in.base + c->in.pos : (const uint8_t *)"";
    c->in.pos += bytes->len;
}

void code_text(struct coder *c, const char **text) {
    if (c->out) {
        buf_append(c->out, *text ? *text : "", *text ? strlen(*text) + 1 : 1);
        return;
    }
    *text = "";
    if (coder_require(c, coder_has_more(c) && memchr(c->in.base + c->in.pos, 0, cursor_left(&c->in)))) {
        *text = (const char *)c->in.base + c->in.pos;
        c->in.pos += strlen(*text) + 1;
    }
}

void code_build_id(struct coder *c, struct build_id *id) {
    struct bytes bytes = {id->bytes, id->len};
    code_bytes(c, &bytes);
    *id = build_id_of(bytes.data, bytes.len);
}
