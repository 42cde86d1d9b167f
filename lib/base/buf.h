/* A growing run of bytes. A zeroed one is empty and ready. Once memory is short it ignores all writes and buf_ok()
 * says so, so that a writer checks once at the end. */
#pragma once

#include "lib/base/cursor.h"

struct buf {
    uint8_t *data;
    size_t len, cap;
    bool failed;
};

enum { VARINT_MAX_BYTES = 10 };

void buf_deinit(struct buf *buf);
/* Room for `extra` bytes at data + len, which the caller fills and adds to len; NULL when memory is short. */
uint8_t *buf_room(struct buf *buf, size_t extra);
void buf_append(struct buf *buf, const void *data, size_t len);
void buf_u8(struct buf *buf, uint8_t value);
void buf_u16le(struct buf *buf, uint16_t value);
void buf_u32le(struct buf *buf, uint32_t value);
void buf_u64le(struct buf *buf, uint64_t value);
void buf_varint(struct buf *buf, uint64_t value);
/* Also leaves a NUL after the text, which len does not count. */
void buf_printf(struct buf *buf, const char *fmt, ...) PRINTF_LIKE(2);
/* The same for a word, in quotes if a shell would read it as anything else. */
void buf_shell_word(struct buf *buf, const char *word);

static inline bool buf_ok(const struct buf *buf, struct err *err) {
    return !buf->failed || err_nomem(err);
}

static inline struct bytes buf_bytes(const struct buf *buf) {
    return (struct bytes){buf->data, buf->len};
}

/* Writes at most VARINT_MAX_BYTES at `at` and returns the byte after them. */
static inline uint8_t *varint_put(uint8_t *at, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}
