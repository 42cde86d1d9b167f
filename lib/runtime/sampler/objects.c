/* A chained hash table. Nothing of it is ever unmapped, so a reader without the lock cannot fault. */
#include "lib/runtime/sampler/objects.h"

#include "lib/runtime/sampler/hash.h"
#include "lib/runtime/sampler/pages.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum { CHUNK_OBJECTS = 1 << 15, MAX_CHUNKS = 1 << 12, FIRST_BUCKETS = 512, MAX_CHAIN = 64 };

struct buckets {
    uint32_t mask;
    uint32_t first[]; /* places; 0 ends a chain */
};

uint64_t object_filter[OBJECT_FILTER_SIZE / OBJECT_FILTER_WORD];
static uint8_t filter_counts[OBJECT_FILTER_SIZE];
static struct object *chunks[MAX_CHUNKS];
static uint32_t place_count = 1, first_free;
static struct buckets *_Atomic buckets;

static struct object *object_at(uint32_t place) {
    return &chunks[place / CHUNK_OBJECTS][place % CHUNK_OBJECTS];
}

static uint32_t *chain_of(struct buckets *index, uintptr_t address) {
    return &index->first[hash_add(0, address) & index->mask];
}

struct object *objects_find(uintptr_t address) {
    struct buckets *index = buckets;
    uint32_t place = index ? __atomic_load_n(chain_of(index, address), __ATOMIC_ACQUIRE) : 0;
    for (unsigned steps = 0; place && steps < MAX_CHAIN; steps++) {
        struct object *object = object_at(place);
        if (object->address == address)
            return object;
        place = __atomic_load_n(&object->next, __ATOMIC_ACQUIRE);
    }
    return NULL;
}

static void link_place(uint32_t place, uint32_t *chain) {
    object_at(place)->next = *chain;
    atomic_signal_fence(memory_order_release);
    *chain = place;
}

static size_t bytes_of(size_t bucket_count) {
    return sizeof(struct buckets) + (bucket_count * sizeof(uint32_t));
}

static void fill_index(struct buckets *index) {
    first_free = 0;
    for (uint32_t place = 1; place < place_count; place++) {
        uintptr_t address = object_at(place)->address;
        link_place(place, address ? chain_of(index, address) : &first_free);
    }
}

static bool grow_index(void) {
    struct buckets *old = buckets;
    uint32_t count = old ? 2 * (old->mask + 1) : FIRST_BUCKETS;
    struct buckets *new = pages_allocate(bytes_of(count));
    if (!new)
        return false;
    new->mask = count - 1;
    fill_index(new);
    buckets = new;
    if (old)
        pages_advise(old, bytes_of(count / 2), MADV_DONTNEED);
    return true;
}

static bool add_free_place(void) {
    if (place_count / CHUNK_OBJECTS == MAX_CHUNKS || ((!buckets || place_count > buckets->mask) && !grow_index()))
        return false;
    struct object **chunk = &chunks[place_count / CHUNK_OBJECTS];
    if (!*chunk && !(*chunk = pages_allocate(CHUNK_OBJECTS * sizeof **chunk)))
        return false;
    link_place(place_count++, &first_free);
    return true;
}

/* A count that has reached the top stays there. */
static void count_in_filter(uintptr_t address, int change) {
    unsigned slot = object_filter_slot(address);
    uint8_t *count = &filter_counts[slot];
    uint64_t *word = &object_filter[slot / OBJECT_FILTER_WORD], bit = UINT64_C(1) << slot % OBJECT_FILTER_WORD;
    if (*count < UINT8_MAX)
        *count = (uint8_t)(*count + change);
    __atomic_store_n(word, *count ? *word | bit : *word & ~bit, __ATOMIC_RELAXED);
    atomic_signal_fence(memory_order_release);
}

struct object *objects_add(const struct object *object) {
    if (!first_free && !add_free_place())
        return NULL;
    uint32_t place = first_free;
    struct object *kept = object_at(place), unborn = *object;
    first_free = kept->next;
    unborn.address = 0;
    *kept = unborn;
    count_in_filter(object->address, 1);
    kept->address = object->address;
    link_place(place, chain_of(buckets, object->address));
    return kept;
}

void objects_remove(struct object *object) {
    uintptr_t address = object->address;
    uint32_t *link = chain_of(buckets, address);
    while (object_at(*link) != object)
        link = &object_at(*link)->next;
    uint32_t place = *link;
    *link = object->next;
    object->address = 0;
    link_place(place, &first_free);
    count_in_filter(address, -1);
}

struct object *objects_next(uint32_t *at) {
    for (*at += !*at; *at < place_count; ++*at)
        if (object_at(*at)->address)
            return object_at((*at)++);
    return NULL;
}

void objects_repair(void) {
    struct buckets *index = buckets;
    if (!index)
        return;
    memset(index->first, 0, (index->mask + 1UL) * sizeof *index->first);
    fill_index(index);
}
