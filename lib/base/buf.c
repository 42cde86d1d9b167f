#include "lib/base/buf.h"

#include "lib/base/vec.h"

#include <stdarg.h>
#include <stdio.h>

void buf_deinit(struct buf *buf) {
    free(buf->data);
    *buf = (struct buf){0};
}

uint8_t *buf_room(struct buf *buf, size_t extra) {
    if (!buf->failed && (!buf->data || buf->cap - buf->len < extra)) {
        buf->data = vec_grow(buf->data, buf->len, &buf->cap, extra, 1);
        buf->failed = !buf->data || buf->cap - buf->len < extra;
    }
    return buf->failed ? NULL : buf->data + buf->len;
}

void buf_append(struct buf *buf, const void *data, size_t len) {
    uint8_t *room = len ? buf_room(buf, len) : NULL;
    if (room) {
        memcpy(room, data, len);
        buf->len += len;
    }
}

void buf_u8(struct buf *buf, uint8_t value) {
    buf_append(buf, &value, sizeof value);
}

void buf_u16le(struct buf *buf, uint16_t value) {
    value = htole16(value);
    buf_append(buf, &value, sizeof value);
}

void buf_u32le(struct buf *buf, uint32_t value) {
    value = htole32(value);
    buf_append(buf, &value, sizeof value);
}

void buf_u64le(struct buf *buf, uint64_t value) {
    value = htole64(value);
    buf_append(buf, &value, sizeof value);
}

void buf_varint(struct buf *buf, uint64_t value) {
    uint8_t *room = buf_room(buf, VARINT_MAX_BYTES);
    if (room)
        buf->len += (size_t)(varint_put(room, value) - room);
}

void buf_printf(struct buf *buf, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    int len = vsnprintf(NULL, 0, fmt, args);
    va_end(args);
    buf->failed |= len < 0;
    char *room = (char *)buf_room(buf, (size_t)len + 1);
    if (!room)
        return;
    va_start(args, fmt);
    vsnprintf(room, (size_t)len + 1, fmt, args);
    va_end(args);
    buf->len += (size_t)len;
}

void buf_shell_word(struct buf *buf, const char *word) {
    const char *quote = !word[0] || word[0] == '~' || strpbrk(word, " \t\n!\"#$&'()*;<>?[\\]^`{|}") ? "'" : "";
    buf_printf(buf, "%s", quote);
    for (; *word; word++)
        buf_printf(buf, *word == '\'' ? "'\\'%c" : "%c", *word);
    buf_printf(buf, "%s", quote);
}
