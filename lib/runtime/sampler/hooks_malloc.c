/* malloc() and its kin. */
#include "lib/runtime/sampler/next.h"
#include "lib/runtime/sampler/pages.h"
#include "lib/runtime/sampler/sampler.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define SLOW_PATH static __attribute__((noinline))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

SLOW_PATH void *malloc_slowly(size_t size) {
    sampler_start();
    return sampler_consider(next.malloc(size), size, &(struct placement){0});
}

HOOK void *malloc(size_t size) {
    return sampler_passes(size) ? next.malloc(size) : malloc_slowly(size);
}

SLOW_PATH void free_slowly(void *pointer) {
    struct object object;
    sampler_forget(pointer, &object);
    next.free(pointer);
}

HOOK void free(void *pointer) {
    if (objects_may_hold(pointer))
        free_slowly(pointer);
    else
        next.free(pointer);
}

/* C23's, whose size is only a hint. */
HOOK void free_sized(void *pointer, size_t size);
HOOK void free_aligned_sized(void *pointer, size_t alignment, size_t size);

void free_sized(void *pointer, size_t size) {
    (void)size;
    free(pointer);
}

void free_aligned_sized(void *pointer, size_t alignment, size_t size) {
    (void)alignment;
    free_sized(pointer, size);
}

SLOW_PATH void *calloc_slowly(size_t count, size_t size) {
    sampler_start();
    return sampler_consider(next.calloc(count, size), count * size, &(struct placement){.has_content = true});
}

HOOK void *calloc(size_t count, size_t size) {
    return sampler_passes(count * size) ? next.calloc(count, size) : calloc_slowly(count, size);
}

/* It counts as a release and an allocation, wherever the bytes end up. */
SLOW_PATH void *realloc_slowly(void *old, size_t size) {
    struct object object = {0};
    sampler_start();
    if (objects_may_hold(old))
        sampler_forget(old, &object);
    void *new = next.realloc(old, size);
    if (!new && size)
        sampler_restore(&object);
    return sampler_passes(size) ? new : sampler_consider(new, size, &(struct placement){.has_content = old});
}

HOOK void *realloc(void *old, size_t size) {
    return !objects_may_hold(old) && sampler_passes(size) ? next.realloc(old, size) : realloc_slowly(old, size);
}

HOOK void *reallocarray(void *old, size_t count, size_t size) {
    size_t bytes;
    if (!__builtin_mul_overflow(count, size, &bytes))
        return realloc(old, bytes);
    errno = ENOMEM;
    return NULL;
}

static void *count_aligned(void *pointer, size_t alignment, size_t size) {
    return sampler_passes(size) ? pointer
                                : sampler_consider(pointer, size, &(struct placement){.alignment = alignment});
}

HOOK void *memalign(size_t alignment, size_t size) {
    sampler_start();
    return count_aligned(next.memalign(alignment, size), alignment, size);
}

HOOK void *aligned_alloc(size_t alignment, size_t size) {
    sampler_start();
    return count_aligned(next.aligned_alloc(alignment, size), alignment, size);
}

HOOK int posix_memalign(void **out, size_t alignment, size_t size) {
    sampler_start();
    int failure = next.posix_memalign(out, alignment, size);
    if (!failure)
        *out = count_aligned(*out, alignment, size);
    return failure;
}

HOOK void *valloc(size_t size) {
    sampler_start();
    return count_aligned(next.valloc(size), PAGE_BYTES, size);
}

HOOK void *pvalloc(size_t size) {
    sampler_start();
    return count_aligned(next.pvalloc(size), PAGE_BYTES, size);
}

/* mimalloc has its own of these two, which call no malloc(). */
HOOK char *strndup(const char *text, size_t most) {
    size_t len = strnlen(text, most);
    char *copy = malloc(len + 1);
    if (copy)
        *(char *)mempcpy(copy, text, len) = '\0';
    return copy;
}

HOOK char *strdup(const char *text) {
    size_t bytes = strlen(text) + 1;
    char *copy = malloc(bytes);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
