/* A hash index over an array that the caller keeps: it maps a hash to the ids that may have it, and the caller
 * compares the items. A zeroed one is empty and ready. Thread: any number of readers, or one writer.
 *
 *     struct id_probe probe = id_index_probe(&index, hash);
 *     while (id_index_next(&index, &probe, &id))
 *         if (equal(items[id], wanted))
 *             return id;
 *     id_index_add(&index, hash, new_id);
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ID_NONE UINT32_MAX

struct id_slot {
    uint32_t hash, id_plus_one; /* 0 marks a free slot */
};

struct id_index {
    struct id_slot *slots;
    size_t len, mask;
};

struct id_probe {
    uint32_t hash;
    size_t at;
};

void id_index_deinit(struct id_index *index);
/* Both are false when memory is short, and leave the index unchanged. After a reserve, that many adds succeed. */
bool id_index_reserve(struct id_index *index, size_t extra);
bool id_index_add(struct id_index *index, uint64_t hash, uint32_t id);

static inline struct id_probe id_index_probe(const struct id_index *index, uint64_t hash) {
    return (struct id_probe){.hash = (uint32_t)hash, .at = (uint32_t)hash & index->mask};
}

/* Starts loading the slot of a hash that will be looked up shortly. */
static inline void id_index_prefetch(const struct id_index *index, uint64_t hash) {
    if (index->slots)
        __builtin_prefetch(&index->slots[(uint32_t)hash & index->mask]);
}

static inline bool id_index_next(const struct id_index *index, struct id_probe *probe, uint32_t *id) {
    while (index->slots && index->slots[probe->at].id_plus_one) {
        struct id_slot slot = index->slots[probe->at];
        probe->at = (probe->at + 1) & index->mask;
        if (slot.hash == probe->hash) {
            *id = slot.id_plus_one - 1;
            return true;
        }
    }
    return false;
}
