/* The jemalloc arena of the cold objects. It takes all its pages from one range of addresses, so two comparisons tell
 * whether a pointer is its own. It is an arena of the program's jemalloc if there is one, so that its pointers are good
 * for all of that allocator's functions, and else of a private copy. Thread: any, once arena_create() has returned. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Empty until the arena exists, whichever end another thread sees change first. */
extern struct arena_range {
    _Atomic uintptr_t begin, end;
    _Atomic uintptr_t unused_from; /* jemalloc has asked for no page from here on */
} arena_range __attribute__((visibility("hidden")));

static inline bool arena_holds(const void *pointer) {
    return (uintptr_t)pointer >= atomic_load_explicit(&arena_range.begin, memory_order_relaxed) &&
           (uintptr_t)pointer < atomic_load_explicit(&arena_range.end, memory_order_relaxed);
}

/* Whether the program's operator new is jemalloc's. Then *bytes is the largest block that it keeps in a thread's cache
 * when it is freed, and so hands out again for any object. */
bool arena_find_programs_jemalloc(size_t *bytes);
/* Called once. */
bool arena_create(void);
/* `alignment` is a power of two, or 0. NULL if there is no room. */
void *arena_allocate(size_t size, size_t alignment);
void arena_free(void *pointer);
size_t arena_usable_size(const void *pointer);
