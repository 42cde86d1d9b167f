#include "lib/runtime/cold/arena.h"

#include <dlfcn.h>
#include <jemalloc/jemalloc.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>

#define RANGE_MAX_BYTES ((size_t)1 << 38)
#define RANGE_MIN_BYTES ((size_t)1 << 24)
enum { SHARE_OF_ADDRESS_LIMIT = 8 };

/* The private copy, whose symbols CMakeLists.txt renames. */
extern __typeof__(mallctl) private_mallctl;
extern __typeof__(mallocx) private_mallocx;
extern __typeof__(dallocx) private_dallocx;
extern __typeof__(sallocx) private_sallocx;
const char *private_malloc_conf = "narenas:1,tcache:false";

/* It must not read MALLOC_CONF or /etc/malloc.conf, which are meant for the program's. */
char *private_secure_getenv(const char *name);
char *private_secure_getenv(const char *name) {
    (void)name;
    return NULL;
}

ssize_t private_readlink(const char *path, const char *target, size_t size);
ssize_t private_readlink(const char *path, const char *target, size_t size) {
    (void)path, (void)target, (void)size;
    return -1;
}

static struct jemalloc {
    __typeof__(mallctl) *control;
    __typeof__(mallocx) *allocate;
    __typeof__(dallocx) *release;
    __typeof__(sallocx) *measure;
} jemalloc = {private_mallctl, private_mallocx, private_dallocx, private_sallocx};

static int arena_flags;
struct arena_range arena_range = {.begin = UINTPTR_MAX};

void *programs_new(size_t size) __asm__("_Znwm");
void programs_delete(void *block) __asm__("_ZdlPv");

/* A program can have jemalloc loaded, and still allocate elsewhere or put a header before each object. */
static bool serves_operator_new(const struct jemalloc *candidate) {
    enum { SIZE_CLASS = 64 };
    uint64_t before, after;
    size_t size = sizeof before;
    if (candidate->control("thread.allocated", &before, &size, NULL, 0) != 0)
        return false;
    void *volatile block = programs_new(SIZE_CLASS); /* clang would leave out an unused one */
    bool counted = candidate->control("thread.allocated", &after, &size, NULL, 0) == 0 && after - before == SIZE_CLASS;
    programs_delete(block);
    return counted;
}

bool arena_find_programs_jemalloc(size_t *bytes) {
    struct jemalloc found = {dlsym(RTLD_DEFAULT, "mallctl"), dlsym(RTLD_DEFAULT, "mallocx"),
                             dlsym(RTLD_DEFAULT, "dallocx"), dlsym(RTLD_DEFAULT, "sallocx")};
    dlerror(); /* lest the program take a missing name for a failure of its own */
    if (!found.control || !found.allocate || !found.release || !found.measure || !serves_operator_new(&found) ||
        found.control("arenas.tcache_max", bytes, &(size_t){sizeof *bytes}, NULL, 0) != 0)
        return false;
    jemalloc = found;
    return true;
}

/* The hooks have jemalloc's signatures. Those that return a bool return false for success. */

static void *take_pages(extent_hooks_t *hooks, void *wanted, size_t size, size_t alignment, bool *zeroed,
                        bool *committed, unsigned arena) {
    (void)hooks, (void)arena;
    uintptr_t from = arena_range.unused_from, start;
    do {
        start = (from + alignment - 1) & -alignment;
        if (start < from || start > arena_range.end || size > arena_range.end - start ||
            (wanted && (uintptr_t)wanted != start))
            return NULL;
    } while (!atomic_compare_exchange_weak(&arena_range.unused_from, &from, start + size));
    if (mprotect((void *)start, size, PROT_READ | PROT_WRITE) != 0) {
        atomic_compare_exchange_strong(&arena_range.unused_from, &(uintptr_t){start + size}, from);
        return NULL;
    }
    *zeroed = *committed = true;
    return (void *)start;
}

static bool purge_pages(extent_hooks_t *hooks, void *extent, size_t size, size_t offset, size_t length,
                        unsigned arena) {
    (void)hooks, (void)size, (void)arena;
    return madvise((char *)extent + offset, length, MADV_DONTNEED) != 0;
}

static bool allow_split(extent_hooks_t *hooks, void *extent, size_t size, size_t first_size, size_t second_size,
                        bool committed, unsigned arena) {
    (void)hooks, (void)extent, (void)size, (void)first_size, (void)second_size, (void)committed, (void)arena;
    return false;
}

static bool allow_merge(extent_hooks_t *hooks, void *first, size_t first_size, void *second, size_t second_size,
                        bool committed, unsigned arena) {
    (void)hooks, (void)first, (void)first_size, (void)second, (void)second_size, (void)committed, (void)arena;
    return false;
}

/* The range costs addresses and no memory, which matters only under a limit on addresses. */
static bool reserve_range(void) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    for (size_t size = RANGE_MAX_BYTES; size >= RANGE_MIN_BYTES; size /= 2) {
        void *start = size <= limit.rlim_cur / SHARE_OF_ADDRESS_LIMIT
                          ? mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                          : MAP_FAILED;
        if (start != MAP_FAILED) {
            arena_range.begin = arena_range.unused_from = (uintptr_t)start;
            arena_range.end = (uintptr_t)start + size;
            return true;
        }
    }
    return false;
}

bool arena_create(void) {
    static extent_hooks_t hooks = {
        .alloc = take_pages, .purge_forced = purge_pages, .split = allow_split, .merge = allow_merge};
    extent_hooks_t *given = &hooks;
    unsigned index;
    if (!reserve_range() ||
        jemalloc.control("arenas.create", &index, &(size_t){sizeof index}, (void *)&given, sizeof(void *)) != 0)
        return false;
    arena_flags = MALLOCX_ARENA(index) | MALLOCX_TCACHE_NONE;
    return true;
}

void *arena_allocate(size_t size, size_t alignment) {
    return jemalloc.allocate(MAX(size, 1), arena_flags | (alignment ? MALLOCX_ALIGN(alignment) : 0));
}

void arena_free(void *pointer) {
    jemalloc.release(pointer, MALLOCX_TCACHE_NONE);
}

size_t arena_usable_size(const void *pointer) {
    return jemalloc.measure(pointer, 0);
}
