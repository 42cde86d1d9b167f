/* The sampler's own memory. It comes straight from the kernel, past the allocator and past our own mmap(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PAGE_BYTES = 4096 };

static inline uintptr_t page_floor(uintptr_t address) {
    return address & -(uintptr_t)PAGE_BYTES;
}

static inline uintptr_t page_ceiling(uintptr_t address) {
    return page_floor(address + PAGE_BYTES - 1);
}

static inline void *pointer_to(uintptr_t address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

/* Zeroed and private if `fd` is -1, and else that file, shared. NULL on failure. */
void *pages_map(size_t bytes, int protection, int fd);
void *pages_allocate(size_t bytes);
/* Accepts NULL. */
void pages_free(void *pages, size_t bytes);

/* Whether eight bytes can be read there. It changes errno. */
bool pages_are_readable(uintptr_t address);
/* madvise(), if the sandbox allows it. */
void pages_advise(void *pages, size_t bytes, int advice);

/* A growing array. A fork by another thread may copy it at any moment, and finds it usable. A zeroed one is empty. */
#define PAGES(type)                                                                                                    \
    struct {                                                                                                           \
        typeof(type) *at;                                                                                              \
        size_t bytes;                                                                                                  \
    }

bool pages_grow(void **at, size_t *bytes, size_t wanted);
/* Makes room for `count` items. New ones are zero. */
#define pages_reserve(array, count) pages_grow((void **)&(array)->at, &(array)->bytes, (count) * sizeof *(array)->at)
