/* A GNU build id: what names one linked file on every host. */
#pragma once

#include "lib/base/cursor.h"

/* MemProf's limit. Longer ids are cut to it everywhere. */
enum { BUILD_ID_MAX_BYTES = 32 };

/* Bytes past len are zero. len 0 means none. */
struct build_id {
    uint8_t len;
    uint8_t bytes[BUILD_ID_MAX_BYTES];
};

struct build_id_text {
    char s[(2 * BUILD_ID_MAX_BYTES) + 1];
};

struct build_id build_id_of(const void *bytes, size_t len);
/* Lower-case hex. */
struct build_id_text text_of_build_id(const struct build_id *id);
bool build_id_parse(const char *hex, struct build_id *out, struct err *err);

static inline int build_id_compare(const struct build_id *a, const struct build_id *b) {
    return memcmp(a, b, sizeof *a);
}
