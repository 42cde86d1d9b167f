#include "lib/base/id_index.h"

#include "lib/base/pages.h"

#include <stdlib.h>

enum { FIRST_SLOTS = 16, FEW_SLOTS = 4096, MAX_IDS = INT32_MAX };

void id_index_deinit(struct id_index *index) {
    free(index->slots);
    *index = (struct id_index){0};
}

static void place(struct id_slot *slots, size_t mask, struct id_slot slot) {
    size_t at = slot.hash & mask;
    while (slots[at].id_plus_one)
        at = (at + 1) & mask;
    slots[at] = slot;
}

/* At most half of the slots are used, which keeps linear probing short. */
bool id_index_reserve(struct id_index *index, size_t extra) {
    if (extra > MAX_IDS - index->len)
        return false;
    size_t wanted = 2 * (index->len + extra);
    size_t old_count = index->slots ? index->mask + 1 : 0;
    if (index->slots && wanted <= old_count)
        return true;
    /* A small index has little to waste, and spends most of its time growing. */
    size_t count = old_count ? old_count * (old_count < FEW_SLOTS ? 4 : 2) : FIRST_SLOTS;
    while (count < wanted)
        count *= 2;
    struct id_slot *slots = pages_for_table(count, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < old_count; i++)
        if (index->slots[i].id_plus_one)
            place(slots, count - 1, index->slots[i]);
    free(index->slots);
    index->slots = slots;
    index->mask = count - 1;
    return true;
}

bool id_index_add(struct id_index *index, uint64_t hash, uint32_t id) {
    if ((index->len >= index->mask / 2 || index->len == MAX_IDS) && !id_index_reserve(index, 1))
        return false;
    place(index->slots, index->mask, (struct id_slot){.hash = (uint32_t)hash, .id_plus_one = id + 1});
    index->len++;
    return true;
}
