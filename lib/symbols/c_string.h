/* NUL-terminated strings among other bytes, as DWARF and the symbolizer's messages hold them. */
#pragma once

#include "lib/base/buf.h"

static inline void buf_c_string(struct buf *buf, const char *text) {
    buf_append(buf, text, strlen(text) + 1);
}

/* *out points into the cursor's bytes. */
static inline bool cursor_c_string(struct cursor *c, const char *field, const char **out, struct err *err) {
    const uint8_t *end = cursor_left(c) ? memchr(c->base + c->pos, '\0', cursor_left(c)) : NULL;
    if (!end)
        return err_at(err, ERR_TRUNCATED, c->pos, "%s has no end", field);
    *out = (const char *)c->base + c->pos;
    c->pos = (size_t)(end + 1 - c->base);
    return true;
}
