/* The numbers of compact text: base 36 in lower case, and lists of them in which `first^count` stands for consecutive
 * numbers. Errors quote the text and name no line, which the caller adds. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/vec.h"

/* The longest run, "zz". Longer ones are split, so a few bytes of input cannot ask for gigabytes. */
enum { BASE36_RUN_MAX = (36 * 36) - 1 };

/* A zeroed one is empty and ready; vec_deinit() ends it. */
typedef VEC(uint64_t) number_list;

void base36_put(struct buf *out, uint64_t value);
/* Comma-separated, in the order given. An empty list is "/". */
void base36_put_list(struct buf *out, const uint64_t *numbers, size_t count);

/* Reads a number of at most `max`. `what` names it for the error. */
bool base36_take(struct cursor *text, const char *what, uint64_t max, uint64_t *out, struct err *err);
/* Replaces the content of *out. Spaces may follow a comma, as they do where a long list was folded. */
bool base36_take_list(struct cursor *text, const char *what, uint64_t max, number_list *out, struct err *err);

/* Steps over `mark` if it is next. */
static inline bool base36_skip(struct cursor *text, char mark) {
    if (text->pos == text->len || text->base[text->pos] != (uint8_t)mark)
        return false;
    text->pos++;
    return true;
}

/* Whether the next byte is a space, or there is none. */
bool base36_at_word_end(const struct cursor *text);
/* Requires the end of a word, and steps to the next word. */
bool base36_end_word(struct cursor *text, struct err *err);
/* Fails with "expected WHAT at ..." and the text that stands there. */
bool base36_expected(const struct cursor *text, const char *what, struct err *err);
