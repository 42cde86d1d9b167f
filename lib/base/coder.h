/* Writes or reads a message, so that one function describes both directions of a format. Each call takes a value and
 * gives it back when writing, and gives what it has read otherwise. After a failure all reads give zeroes and "", so a
 * caller checks once, at the end or before it uses a number as an index. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/build_id.h"

/* Later times are written as this one, so that sums of two cannot overflow. */
#define CODER_LAST_MS (INT64_MAX / 2)

struct coder {
    struct buf *out; /* NULL when it reads */
    struct cursor in;
    bool failed;
};

static inline struct coder coder_writing(struct buf *out) {
    return (struct coder){.out = out};
}

static inline struct coder coder_reading(struct bytes in) {
    return (struct coder){.in = cursor_over(in)};
}

/* Fails the coder unless `holds`. Gives whether it is still sound. */
static inline bool coder_require(struct coder *c, bool holds) {
    return !(c->failed |= !holds);
}

/* Whether all was written, or all was read and nothing is left. What cannot be read gives ERR_MALFORMED. */
bool coder_end(const struct coder *c, struct err *err);

uint64_t code_number(struct coder *c, uint64_t value, uint64_t most);
/* For an integer, enum or bool of any type. */
#define CODE(c, place, most) ((place) = (typeof(place))code_number(c, (uint64_t)(place), most))
void code_wide(struct coder *c, unsigned __int128 *value);
/* Of items that follow, and that take a byte each at least. */
size_t code_count(struct coder *c, size_t count);
/* TIME_NONE, or from 0 to CODER_LAST_MS. */
void code_time(struct coder *c, int64_t *time_ms);
/* A finite one. */
void code_real(struct coder *c, double *value);
/* What these two read is borrowed from the input. Text travels with its NUL, and NULL as "". */
void code_text(struct coder *c, const char **text);
void code_bytes(struct coder *c, struct bytes *bytes);
void code_build_id(struct coder *c, struct build_id *id);

/* When reading: whether another of the items that fill the rest of the message follows. */
static inline bool coder_has_more(const struct coder *c) {
    return !c->failed && cursor_left(&c->in) > 0;
}
