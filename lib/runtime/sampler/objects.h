/* The sampled objects that are alive, by address. Thread: under the sampler's lock, except where it says otherwise. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct object {
    uintptr_t address; /* 0: the place is free */
    uint64_t size;
    uint64_t bytes; /* that it stands for, */
    uint32_t count; /* and objects */
    uint32_t stack;
    int64_t born_ms;     /* by the monotonic clock */
    uint32_t next;       /* objects.c's */
    uint16_t watch;      /* touch.c's; 0: none */
    uint16_t forks : 15; /* how many lay behind the process that allocated it */
    uint16_t moved : 1;  /* it was given pages of its own, so only free() may release it */
};

/* A bit for each hash of an address, which is set if an object has that hash. It is small enough to stay in the
 * processor's cache, and only a sample writes. */
enum { OBJECT_FILTER_SIZE = 1 << 16, OBJECT_FILTER_WORD = 64 };
extern uint64_t object_filter[OBJECT_FILTER_SIZE / OBJECT_FILTER_WORD] __attribute__((visibility("hidden")));

static inline uint16_t object_filter_slot(uintptr_t address) {
    return (uint16_t)((address >> 8) ^ (address >> 24));
}

/* False for nearly every address that is no object's. Thread: any. */
static inline bool objects_may_hold(const void *pointer) {
    unsigned slot = object_filter_slot((uintptr_t)pointer);
    uint64_t word = __atomic_load_n(&object_filter[slot / OBJECT_FILTER_WORD], __ATOMIC_RELAXED);
    return __builtin_expect((word >> slot % OBJECT_FILTER_WORD & 1) != 0, false);
}

/* Without the lock it reads only valid memory, but is right only if nothing has changed meanwhile. */
struct object *objects_find(uintptr_t address);
/* Keeps a copy, which never moves. NULL if there is no room. */
struct object *objects_add(const struct object *object);
void objects_remove(struct object *object);
/* The first at or after place *at, which it steps past; NULL at the end. Start from 0. */
struct object *objects_next(uint32_t *at);
/* For a child that was forked while another thread held the lock. */
void objects_repair(void);
