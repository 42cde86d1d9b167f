/* Reading the words and numbers of one line of text. Each scan_ function first steps over blanks, and is false if
 * something else comes next. It allocates nothing, so the agent uses it too. */
#pragma once

#include "lib/base/cursor.h"

static inline bool bytes_are(struct bytes bytes, const char *text) {
    return bytes.len == strlen(text) && memcmp(bytes.data, text, bytes.len) == 0;
}

static inline bool bytes_end_with(struct bytes bytes, const char *text) {
    size_t len = strlen(text);
    return bytes.len >= len && memcmp(bytes.data + bytes.len - len, text, len) == 0;
}

static inline bool scan_is_blank(uint8_t byte) {
    return byte == ' ' || byte == '\t';
}

static inline void scan_blanks(struct cursor *c) {
    while (c->pos < c->len && scan_is_blank(c->base[c->pos]))
        c->pos++;
}

static inline bool scan_end(struct cursor *c) {
    scan_blanks(c);
    return c->pos == c->len;
}

static inline bool scan_text(struct cursor *c, const char *text) {
    size_t len = strlen(text);
    scan_blanks(c);
    if (cursor_left(c) < len || memcmp(c->base + c->pos, text, len) != 0)
        return false;
    c->pos += len;
    return true;
}

/* Up to the next blank; empty at the end. */
static inline struct bytes scan_word(struct cursor *c) {
    scan_blanks(c);
    size_t start = c->pos;
    while (c->pos < c->len && !scan_is_blank(c->base[c->pos]))
        c->pos++;
    return (struct bytes){c->base + start, c->pos - start};
}

/* All that is left, without the blanks around it. */
static inline struct bytes scan_rest(struct cursor *c) {
    scan_blanks(c);
    struct bytes rest = {c->base + c->pos, cursor_left(c)};
    while (rest.len && scan_is_blank(rest.data[rest.len - 1]))
        rest.len--;
    c->pos = c->len;
    return rest;
}

/* Both are also false for a number past 64 bits. */
static inline bool scan_decimal(struct cursor *c, uint64_t *out) {
    scan_blanks(c);
    size_t start = c->pos;
    uint64_t value = 0;
    for (; c->pos < c->len && c->base[c->pos] >= '0' && c->base[c->pos] <= '9'; c->pos++)
        if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, c->base[c->pos] - '0', &value))
            return false;
    *out = value;
    return c->pos > start;
}

static inline bool scan_hex(struct cursor *c, uint64_t *out) {
    enum { MAX_DIGITS = 16 };
    /* A table, because a branch between digits and letters cannot be predicted. */
    static const uint8_t digit_plus_one[UINT8_MAX + 1] = {
        ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ['A'] = 11, 12, 13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16};
    (void)scan_text(c, "0x");
    size_t start = c->pos, at = start;
    uint64_t value = 0;
    for (; at < c->len && digit_plus_one[c->base[at]]; at++)
        value = (value << 4) + digit_plus_one[c->base[at]] - 1;
    c->pos = at;
    *out = value;
    return at > start && at - start <= MAX_DIGITS;
}
