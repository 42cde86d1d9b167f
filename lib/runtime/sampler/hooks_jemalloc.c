/* jemalloc's own calls, which programs mix with malloc() and free(). A program that only tests whether they exist finds
 * ours, so without jemalloc they fall back on the allocator that there is. */
#include "lib/runtime/sampler/hooks.h"
#include "lib/runtime/sampler/lock.h"
#include "lib/runtime/sampler/next.h"
#include "lib/runtime/sampler/sampler.h"

#include <link.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { LG_ALIGNMENT_MASK = 0x3f, FLAG_ZERO = 0x40 };

HOOK void *mallocx(size_t size, int flags);
HOOK void *rallocx(void *old, size_t size, int flags);
HOOK size_t xallocx(void *pointer, size_t size, size_t extra, int flags);
HOOK void dallocx(void *pointer, int flags);
HOOK void sdallocx(void *pointer, size_t size, int flags);

static struct {
    typeof(mallocx) *mallocx;
    typeof(rallocx) *rallocx;
    typeof(xallocx) *xallocx;
    typeof(dallocx) *dallocx;
    typeof(sdallocx) *sdallocx;
    bool sought;
} jemalloc;

static void *find_for_plugin(const char *name) {
    return next_find_in("libjemalloc.so.2", name);
}

static bool resolve(void *(*find)(const char *name)) {
    void *first = find("mallocx");
    if (!first)
        return false;
    next_add_allocator(first);
    jemalloc.rallocx = (typeof(rallocx) *)find("rallocx");
    jemalloc.xallocx = (typeof(xallocx) *)find("xallocx");
    jemalloc.dallocx = (typeof(dallocx) *)find("dallocx");
    jemalloc.sdallocx = (typeof(sdallocx) *)find("sdallocx");
    __atomic_store_n(&jemalloc.mallocx, (typeof(mallocx) *)first, __ATOMIC_RELEASE);
    return true;
}

void hooks_jemalloc_resolve(void) {
    jemalloc.sought = true;
    resolve(next_find);
}

static bool is_there(void) {
    if (!jemalloc.sought)
        hooks_jemalloc_resolve();
    return __atomic_load_n(&jemalloc.mallocx, __ATOMIC_ACQUIRE);
}

/* Its flags can name an arena, so the object stays where it is. */
static void *count(void *pointer, size_t size) {
    if (sampler_passes(size))
        return pointer;
    sampler_start();
    return sampler_consider(pointer, size, &(struct placement){.fixed = true});
}

static int read_load_count(struct dl_phdr_info *first, size_t size, void *out) {
    *(unsigned long long *)out = first->dlpi_adds;
    return size > 0;
}

/* The search goes through the file system, so it is repeated only after a library was loaded. */
static bool came_with_plugin(void) {
    static _Atomic unsigned long long searched_at;
    unsigned long long loads = 0;
    dl_iterate_phdr(read_load_count, &loads);
    if (loads == searched_at)
        return false;
    bool was_inside = thread_is_inside;
    thread_is_inside = true;
    bool found = resolve(find_for_plugin);
    thread_is_inside = was_inside;
    searched_at = found ? 0 : loads;
    return found;
}

void *mallocx(size_t size, int flags) {
    if (is_there() || came_with_plugin())
        return count(jemalloc.mallocx(size, flags), size);
    void *pointer = memalign(MAX(1UL << (flags & LG_ALIGNMENT_MASK), sizeof(void *)), size);
    return pointer && flags & FLAG_ZERO ? memset(pointer, 0, size) : pointer;
}

static struct object forget(const void *pointer) {
    struct object object = {0};
    if (objects_may_hold(pointer))
        sampler_forget(pointer, &object);
    return object;
}

void *rallocx(void *old, size_t size, int flags) {
    if (!is_there()) {
        void *new = mallocx(size, flags);
        if (new) {
            memcpy(new, old, MIN(size, malloc_usable_size(old)));
            free(old);
        }
        return new;
    }
    struct object object = forget(old);
    void *new = jemalloc.rallocx(old, size, flags);
    if (!new)
        sampler_restore(&object);
    return count(new, size);
}

size_t xallocx(void *pointer, size_t size, size_t extra, int flags) {
    if (!is_there())
        return malloc_usable_size(pointer);
    size_t usable = jemalloc.xallocx(pointer, size, extra, flags);
    if (usable >= size) {
        forget(pointer);
        count(pointer, MIN(usable, size + extra));
    }
    return usable;
}

void dallocx(void *pointer, int flags) {
    if (!is_there())
        free(pointer);
    else if (forget(pointer).moved)
        next.free(pointer);
    else
        jemalloc.dallocx(pointer, flags);
}

void sdallocx(void *pointer, size_t size, int flags) {
    if (!is_there())
        free(pointer);
    else if (forget(pointer).moved)
        next.free(pointer);
    else
        jemalloc.sdallocx(pointer, size, flags);
}
