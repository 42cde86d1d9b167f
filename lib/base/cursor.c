#include "lib/base/cursor.h"

#include <inttypes.h>

bool cursor_long_varint(struct cursor *c, const char *field, uint64_t *out, struct err *err) {
    uint64_t value = 0;
    size_t at = c->pos;
    for (unsigned shift = 0;; shift += 7) {
        if (at == c->len)
            return err_at(err, ERR_TRUNCATED, c->pos, "%s is cut short", field);
        uint8_t byte = c->base[at++];
        if (shift == 63 && byte > 1)
            return err_at(err, ERR_MALFORMED, c->pos, "%s does not fit 64 bits", field);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    c->pos = at;
    *out = value;
    return true;
}

bool cursor_seek(struct cursor *c, const char *field, uint64_t pos, struct err *err) {
    if (pos > c->len)
        return err_at(err, ERR_TRUNCATED, c->pos, "%s is at %" PRIu64 ", past the end at %zu", field, pos, c->len);
    c->pos = pos;
    return true;
}

bool cursor_count(struct cursor *c, const char *field, size_t item_bytes, uint64_t *out, struct err *err) {
    size_t start = c->pos;
    uint64_t count;
    if (!cursor_u64le(c, field, &count, err))
        return false;
    if (item_bytes && count > cursor_left(c) / item_bytes)
        return err_at(err, ERR_MALFORMED, start, "%s is %" PRIu64 ", but only %zu bytes follow", field, count,
                      cursor_left(c));
    *out = count;
    return true;
}
