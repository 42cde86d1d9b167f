#include "lib/base/intern.h"

#include "lib/base/hash.h"

#include <string.h>

enum { FIRST_CHUNK_BYTES = 256, CHUNK_DOUBLINGS = 10, ALIGNMENT = 8 };

void string_set_deinit(struct string_set *set) {
    for (size_t i = 0; i < set->chunks.len; i++)
        free(set->chunks.at[i]);
    vec_deinit(&set->chunks);
    vec_deinit(&set->items);
    id_index_deinit(&set->index);
    *set = (struct string_set){0};
}

static uint32_t find_hashed(const struct string_set *set, const void *text, size_t len, uint64_t hash) {
    struct id_probe probe = id_index_probe(&set->index, hash);
    uint32_t id;
    while (id_index_next(&set->index, &probe, &id))
        if (set->items.at[id].len == len && (len == 0 || memcmp(set->items.at[id].text, text, len) == 0))
            return id;
    return ID_NONE;
}

uint32_t string_set_find(const struct string_set *set, const void *text, size_t len) {
    return find_hashed(set, text, len, hash64(text, len, 0));
}

static char *take_room(struct string_set *set, size_t bytes) {
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (set->room_bytes < bytes) {
        size_t size = (size_t)FIRST_CHUNK_BYTES
                      << (set->chunks.len < CHUNK_DOUBLINGS ? set->chunks.len : CHUNK_DOUBLINGS);
        if (size < bytes)
            size = bytes;
        char *chunk = vec_reserve(&set->chunks, 1) ? malloc(size) : NULL;
        if (!chunk)
            return NULL;
        set->room = set->chunks.at[set->chunks.len++] = chunk;
        set->room_bytes = size;
    }
    char *room = set->room;
    set->room += bytes;
    set->room_bytes -= bytes;
    return room;
}

bool string_set_add(struct string_set *set, const void *text, size_t len, uint32_t *id, struct err *err) {
    uint64_t hash = hash64(text, len, 0);
    uint32_t found = find_hashed(set, text, len, hash);
    if (found == ID_NONE) {
        found = (uint32_t)set->items.len;
        char *copy = vec_reserve(&set->items, 1) ? take_room(set, len + 1) : NULL;
        if (!copy || !id_index_add(&set->index, hash, found))
            return err_nomem(err);
        if (len)
            memcpy(copy, text, len);
        copy[len] = '\0';
        set->items.at[set->items.len++] = (struct string_entry){copy, len};
    }
    *id = found;
    return true;
}

bool string_set_keep(struct string_set *set, const char **text, struct err *err) {
    uint32_t id;
    if (!string_set_add(set, *text, strlen(*text), &id, err))
        return false;
    *text = set->items.at[id].text;
    return true;
}

void key_set_deinit(struct key_set *set) {
    vec_deinit(&set->keys);
    id_index_deinit(&set->index);
}

uint32_t key_set_find(const struct key_set *set, uint64_t key) {
    struct id_probe probe = id_index_probe(&set->index, hash_integer(key));
    uint32_t id;
    while (id_index_next(&set->index, &probe, &id))
        if (set->keys.at[id] == key)
            return id;
    return ID_NONE;
}

bool key_set_add(struct key_set *set, uint64_t key, uint32_t *id, struct err *err) {
    uint32_t found = key_set_find(set, key);
    if (found == ID_NONE) {
        found = (uint32_t)set->keys.len;
        if (!vec_reserve(&set->keys, 1) || !id_index_add(&set->index, hash_integer(key), found))
            return err_nomem(err);
        set->keys.at[set->keys.len++] = key;
    }
    *id = found;
    return true;
}
