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
