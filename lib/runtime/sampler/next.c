#include "lib/runtime/sampler/next.h"

#include <dlfcn.h>

enum { MAX_ALLOCATORS = 8 };

static void resolve_and_free(void *pointer) {
    next_resolve();
    next.free(pointer);
}

struct next next = {.free = resolve_and_free};

static struct {
    const char *start, *end;
} allocators[MAX_ALLOCATORS];
static size_t allocator_count;

/* libc has all of these, and a lookup that succeeds allocates nothing. */
void next_resolve(void) {
    if (next.malloc)
        return;
#define RESOLVE(name) (next.name = (typeof(next.name))dlsym(RTLD_NEXT, #name))
    RESOLVE(free);
    RESOLVE(realloc);
    RESOLVE(calloc);
    RESOLVE(memalign);
    RESOLVE(aligned_alloc);
    RESOLVE(posix_memalign);
    RESOLVE(valloc);
    RESOLVE(pvalloc);
    RESOLVE(malloc);
#undef RESOLVE
    next_add_allocator((const void *)next.malloc);
}

static void *without_error(void *found) {
    if (!found)
        (void)!dlsym(RTLD_DEFAULT, "free");
    return found;
}

void *next_find(const char *name) {
    return without_error(dlsym(RTLD_NEXT, name));
}

void *next_find_in(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    return without_error(handle ? dlsym(handle, name) : NULL);
}

bool next_same_module(const void *a, const void *b) {
    struct dl_find_object of_a, of_b;
    return _dl_find_object((void *)a, &of_a) == 0 && _dl_find_object((void *)b, &of_b) == 0 &&
           of_a.dlfo_link_map == of_b.dlfo_link_map;
}

void next_add_allocator(const void *function) {
    struct dl_find_object found;
    if (!function || next_is_allocator(function) || allocator_count == MAX_ALLOCATORS ||
        _dl_find_object((void *)function, &found) != 0)
        return;
    allocators[allocator_count].start = found.dlfo_map_start;
    allocators[allocator_count].end = found.dlfo_map_end;
    __atomic_store_n(&allocator_count, allocator_count + 1, __ATOMIC_RELEASE);
}

bool next_is_allocator(const void *code) {
    for (size_t i = __atomic_load_n(&allocator_count, __ATOMIC_ACQUIRE); i-- > 0;)
        if ((const char *)code >= allocators[i].start && (const char *)code < allocators[i].end)
            return true;
    return false;
}
