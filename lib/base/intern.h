/* Two sets that hand out dense ids in the order of first sight. A zeroed one is empty and ready; a failed add leaves
 * it unchanged. */
#pragma once

#include "lib/base/err.h"
#include "lib/base/id_index.h"
#include "lib/base/vec.h"

struct string_entry {
    const char *text; /* NUL-terminated, 8-byte aligned, and in place until the set ends */
    size_t len;
};

/* Strings, or any other runs of bytes. */
struct string_set {
    VEC(struct string_entry) items;
    struct id_index index;
    VEC(char *) chunks;
    char *room;
    size_t room_bytes;
};

void string_set_deinit(struct string_set *set);
bool string_set_add(struct string_set *set, const void *text, size_t len, uint32_t *id, struct err *err);
/* The id, or ID_NONE. */
uint32_t string_set_find(const struct string_set *set, const void *text, size_t len);
/* Replaces *text, a C string, by the set's own copy. */
bool string_set_keep(struct string_set *set, const char **text, struct err *err);

/* 64-bit keys. With an array beside it, indexed by id, it is a map. */
struct key_set {
    VEC(uint64_t) keys;
    struct id_index index;
};

void key_set_deinit(struct key_set *set);
bool key_set_add(struct key_set *set, uint64_t key, uint32_t *id, struct err *err);
uint32_t key_set_find(const struct key_set *set, uint64_t key);
