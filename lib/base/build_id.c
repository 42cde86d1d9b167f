#include "lib/base/build_id.h"

#include <stdio.h>
#include <stdlib.h>

struct build_id build_id_of(const void *bytes, size_t len) {
    struct build_id id = {.len = (uint8_t)(len < BUILD_ID_MAX_BYTES ? len : BUILD_ID_MAX_BYTES)};
    if (id.len)
        memcpy(id.bytes, bytes, id.len);
    return id;
}

struct build_id_text text_of_build_id(const struct build_id *id) {
    struct build_id_text text = {{0}};
    for (size_t i = 0; i < id->len; i++)
        snprintf(text.s + (2 * i), 3, "%02x", id->bytes[i]);
    return text;
}

bool build_id_parse(const char *hex, struct build_id *out, struct err *err) {
    size_t len = strlen(hex);
    if (len == 0 || len % 2 || strspn(hex, "0123456789abcdefABCDEF") != len)
        return err_set(err, ERR_USAGE, "\"%.80s\" is not a build id in hex", hex);
    struct build_id id = {0};
    for (; id.len < BUILD_ID_MAX_BYTES && *hex; hex += 2)
        id.bytes[id.len++] = (uint8_t)strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16);
    *out = id;
    return true;
}
