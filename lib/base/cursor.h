/* Bounds-checked reading of bytes. It subtracts, so nothing wraps, and copies, so alignment never matters. */
#pragma once

#include "lib/base/err.h"

#include <endian.h>
#include <stddef.h>
#include <string.h>

/* Borrowed bytes. */
struct bytes {
    const uint8_t *data;
    size_t len;
};

/* Borrows base; pos <= len. `field` names what is being read, for the error, whose offset is the field's. */
struct cursor {
    const uint8_t *base;
    size_t len, pos;
};

static inline struct cursor cursor_over(struct bytes bytes) {
    return (struct cursor){.base = bytes.data, .len = bytes.len};
}

static inline size_t cursor_left(const struct cursor *c) {
    return c->len - c->pos;
}

/* Points *out at the next `count` bytes and steps over them. */
static inline bool cursor_take(struct cursor *c, const char *field, uint64_t count, const uint8_t **out,
                               struct err *err) {
    if (cursor_left(c) < count)
        return err_at(err, ERR_TRUNCATED, c->pos, "%s needs %llu bytes, %zu left", field, (unsigned long long)count,
                      cursor_left(c));
    *out = c->base + c->pos;
    c->pos += count;
    return true;
}

/* load_u32le(p) reads bytes that cursor_take has already checked; cursor_u32le(c, field, &out, err) does both. */
#define CURSOR_INTEGER(bits)                                                                                           \
    static inline uint##bits##_t load_u##bits##le(const uint8_t *at) {                                                 \
        uint##bits##_t raw;                                                                                            \
        memcpy(&raw, at, sizeof raw);                                                                                  \
        return le##bits##toh(raw);                                                                                     \
    }                                                                                                                  \
    static inline bool cursor_u##bits##le(struct cursor *c, const char *field, uint##bits##_t *out, struct err *err) { \
        const uint8_t *at;                                                                                             \
        if (!cursor_take(c, field, sizeof *out, &at, err))                                                             \
            return false;                                                                                              \
        *out = load_u##bits##le(at);                                                                                   \
        return true;                                                                                                   \
    }
CURSOR_INTEGER(16)
CURSOR_INTEGER(32)
CURSOR_INTEGER(64)
#undef CURSOR_INTEGER

bool cursor_long_varint(struct cursor *c, const char *field, uint64_t *out, struct err *err);

/* An unsigned LEB128 number, as protobuf and DWARF write them. */
static inline bool cursor_varint(struct cursor *c, const char *field, uint64_t *out, struct err *err) {
    if (c->pos == c->len || c->base[c->pos] >= 0x80)
        return cursor_long_varint(c, field, out, err);
    *out = c->base[c->pos++];
    return true;
}

bool cursor_seek(struct cursor *c, const char *field, uint64_t pos, struct err *err);
/* Reads a u64 count and refuses it unless that many items of at least `item_bytes` can still follow. */
bool cursor_count(struct cursor *c, const char *field, size_t item_bytes, uint64_t *out, struct err *err);
