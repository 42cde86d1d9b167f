/* The definitions that the program would have called without the sampler. */
#pragma once

#include "lib/runtime/common/hook.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Until next_resolve(), free() resolves and the others are NULL. */
extern struct next {
    void *(*malloc)(size_t size);
    void (*free)(void *pointer);
    void *(*realloc)(void *pointer, size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    int (*posix_memalign)(void **out, size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    void *(*pvalloc)(size_t size);
} next __attribute__((visibility("hidden")));

void next_resolve(void);
/* NULL if there is none. It leaves nothing for dlerror(). */
void *next_find(const char *name);
/* The same in a library that the program has loaded for a plugin alone. */
void *next_find_in(const char *library, const char *name);
/* Whether both are code of one module. */
bool next_same_module(const void *a, const void *b);

/* The module of this function is an allocator, so its mappings are not the program's. Accepts NULL. */
void next_add_allocator(const void *function);
bool next_is_allocator(const void *code);
