#include "lib/text/base36.h"

#include <inttypes.h>

enum { RADIX = 36, MAX_DIGITS = 13, QUOTED_BYTES = 24 };

void base36_put(struct buf *out, uint64_t value) {
    char digits[MAX_DIGITS];
    size_t start = sizeof digits;
    do
        digits[--start] = "0123456789abcdefghijklmnopqrstuvwxyz"[value % RADIX];
    while (value /= RADIX);
    buf_append(out, digits + start, sizeof digits - start);
}

static size_t run_length(const uint64_t *numbers, size_t count) {
    size_t run = 1;
    while (run < count && run < BASE36_RUN_MAX && numbers[run] != 0 && numbers[run] == numbers[run - 1] + 1)
        run++;
    return run;
}

void base36_put_list(struct buf *out, const uint64_t *numbers, size_t count) {
    if (count == 0)
        buf_u8(out, '/');
    for (size_t i = 0; i < count;) {
        size_t run = run_length(numbers + i, count - i);
        if (i > 0)
            buf_u8(out, ',');
        base36_put(out, numbers[i]);
        if (run > 1) {
            buf_u8(out, '^');
            base36_put(out, run);
        }
        i += run;
    }
}

static int quoted_len(const struct cursor *text) {
    return cursor_left(text) < QUOTED_BYTES ? (int)cursor_left(text) : QUOTED_BYTES;
}

bool base36_expected(const struct cursor *text, const char *what, struct err *err) {
    if (cursor_left(text) == 0)
        return err_set(err, ERR_MALFORMED, "expected %s at the end", what);
    return err_set(err, ERR_MALFORMED, "expected %s at \"%.*s\"", what, quoted_len(text), text->base + text->pos);
}

static unsigned digit_of(uint8_t c) {
    if (c >= '0' && c <= '9')
        return c - '0';
    return c >= 'a' && c <= 'z' ? c - 'a' + 10U : RADIX;
}

bool base36_take(struct cursor *text, const char *what, uint64_t max, uint64_t *out, struct err *err) {
    uint64_t value = 0;
    size_t end = text->pos;
    for (unsigned digit; end < text->len && (digit = digit_of(text->base[end])) < RADIX; end++)
        if (__builtin_mul_overflow(value, RADIX, &value) || __builtin_add_overflow(value, digit, &value) || value > max)
            return err_set(err, ERR_MALFORMED, "%s is above %" PRIu64 " at \"%.*s\"", what, max, quoted_len(text),
                           text->base + text->pos);
    if (end == text->pos)
        return base36_expected(text, what, err);
    text->pos = end;
    *out = value;
    return true;
}

static void skip_blanks(struct cursor *text) {
    while (base36_skip(text, ' ') || base36_skip(text, '\t') || base36_skip(text, '\n')) {
    }
}

bool base36_take_list(struct cursor *text, const char *what, uint64_t max, number_list *out, struct err *err) {
    out->len = 0;
    if (base36_skip(text, '/'))
        return true;
    for (;; skip_blanks(text)) {
        uint64_t first, count = 1;
        if (!base36_take(text, what, max, &first, err) ||
            (base36_skip(text, '^') && !base36_take(text, "the length of a run", BASE36_RUN_MAX, &count, err)))
            return false;
        if (count == 0 || count - 1 > max - first)
            return err_set(err, ERR_MALFORMED, "a run of %" PRIu64 " from %" PRIu64 " is out of range for %s", count,
                           first, what);
        if (!vec_reserve(out, count))
            return err_nomem(err);
        for (uint64_t i = 0; i < count; i++)
            out->at[out->len++] = first + i;
        if (!base36_skip(text, ','))
            return true;
    }
}

bool base36_at_word_end(const struct cursor *text) {
    return cursor_left(text) == 0 || text->base[text->pos] <= ' ';
}

bool base36_end_word(struct cursor *text, struct err *err) {
    size_t start = text->pos;
    skip_blanks(text);
    return text->pos > start || cursor_left(text) == 0 || base36_expected(text, "a space", err);
}
