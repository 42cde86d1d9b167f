/* How much room DWARF's attribute values take. */
#pragma once

#include "lib/base/cursor.h"

/* What the sizes of some forms depend on. */
struct form_sizes {
    uint16_t version;
    uint8_t address, offset;
};

enum { FORM_VARIABLE = -1 };

/* In bytes, or FORM_VARIABLE if the value itself tells or the form is unknown. */
int form_size(uint64_t form, const struct form_sizes *sizes);
bool form_skip(struct cursor *c, uint64_t form, const struct form_sizes *sizes, struct err *err);
/* A little-endian number of up to 8 bytes. */
bool cursor_sized(struct cursor *c, const char *field, size_t bytes, uint64_t *out, struct err *err);
/* A signed LEB128 number, modulo 2^64. */
bool cursor_signed_varint(struct cursor *c, const char *field, uint64_t *out, struct err *err);

/* cursor_varint() for inner loops: it never gives the cursor's address away, so that the cursor can stay in registers.
 */
static inline bool cursor_short_varint(struct cursor *c, const char *field, uint64_t *out, struct err *err) {
    enum { DIGIT_BITS = 7, DIGIT = 0x7f };
    const uint8_t *at = c->base + c->pos;
    if (cursor_left(c) >= 1 && at[0] <= DIGIT) {
        *out = at[0];
        c->pos += 1;
        return true;
    }
    if (cursor_left(c) >= 2 && at[1] <= DIGIT) {
        *out = (at[0] & DIGIT) | (uint64_t)at[1] << DIGIT_BITS;
        c->pos += 2;
        return true;
    }
    struct cursor copy = *c;
    uint64_t value = 0;
    bool ok = cursor_long_varint(&copy, field, &value, err);
    c->pos = copy.pos;
    *out = value;
    return ok;
}
