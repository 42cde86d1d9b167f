#include "lib/runtime/cold/release.h"

#include "lib/runtime/cold/advice.h"
#include "lib/runtime/cold/arena.h"
#include "lib/runtime/cold/imports.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define EXPORTED __attribute__((visibility("default")))
#define THREAD_LOCAL static __thread __attribute__((tls_model("initial-exec")))

#define DELETE_OPERATORS(X)                                                                                            \
    X(_ZdlPv)                                                                                                          \
    X(_ZdaPv)                                                                                                          \
    X(_ZdlPvm)                                                                                                         \
    X(_ZdaPvm)                                                                                                         \
    X(_ZdlPvRKSt9nothrow_t)                                                                                            \
    X(_ZdaPvRKSt9nothrow_t)                                                                                            \
    X(_ZdlPvSt11align_val_t)                                                                                           \
    X(_ZdaPvSt11align_val_t)                                                                                           \
    X(_ZdlPvmSt11align_val_t)                                                                                          \
    X(_ZdaPvmSt11align_val_t)                                                                                          \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t)                                                                             \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t)

enum { DELETES_BETWEEN_STEPS = 256 };

/* They all take a block and up to two more words in registers, which are passed on whatever they hold. */
typedef void release_fn(void *block, size_t second, size_t third);

THREAD_LOCAL volatile bool looking_up; /* dlsym() may free, although it is declared to call nothing of ours */
THREAD_LOCAL unsigned deletes;

static void *find_next(const char *name) {
    if (looking_up)
        return NULL;
    looking_up = true;
    void *found = dlsym(RTLD_NEXT, name);
    looking_up = false;
    return found;
}

/* Each finds the next definition at its first call, which may come before any constructor has run. */
#define DEFINE_NEXT(name)                                                                                              \
    static release_fn first_call_##name;                                                                               \
    static release_fn *_Atomic next_##name = first_call_##name;                                                        \
    static release_fn *find_next_##name(void) {                                                                        \
        release_fn *found = find_next(#name);                                                                          \
        if (found)                                                                                                     \
            next_##name = found;                                                                                       \
        return found;                                                                                                  \
    }                                                                                                                  \
    static void first_call_##name(void *block, size_t second, size_t third) {                                          \
        release_fn *found = find_next_##name();                                                                        \
        if (found)                                                                                                     \
            found(block, second, third);                                                                               \
    }
#define NEXT(name) atomic_load_explicit(&next_##name, memory_order_relaxed)

DEFINE_NEXT(free)
DELETE_OPERATORS(DEFINE_NEXT)

static size_t (*_Atomic next_usable_size)(void *);
static void *(*_Atomic next_realloc)(void *, size_t);

/* As early as can be: a lookup frees the last error of dlsym(), which dlerror() may be working on as it calls us. */
__attribute__((constructor)) static void find_all_next(void) {
#define FIND(name)                                                                                                     \
    if (next_##name == first_call_##name)                                                                              \
        find_next_##name();
    FIND(free)
    DELETE_OPERATORS(FIND)
#undef FIND
    next_usable_size = find_next("malloc_usable_size");
    next_realloc = find_next("realloc");
}

__attribute__((noinline)) static void advise_and_pass_on(void *block, size_t second, size_t third, release_fn *next) {
    advice_step();
    next(block, second, third);
}

#define DEFINE_DELETE(name)                                                                                            \
    static void own##name(void *block, size_t second, size_t third) {                                                  \
        if (__builtin_expect(arena_holds(block), false))                                                               \
            arena_free(block);                                                                                         \
        else if (__builtin_expect(++deletes % DELETES_BETWEEN_STEPS == 0, false))                                      \
            advise_and_pass_on(block, second, third, NEXT(name));                                                      \
        else                                                                                                           \
            NEXT(name)(block, second, third);                                                                          \
    }                                                                                                                  \
    EXPORTED release_fn exported##name __asm__(#name) __attribute__((alias("own" #name)));
DELETE_OPERATORS(DEFINE_DELETE)

/* Programs do call these three on what operator new gave them, and it works with every usual allocator. */

EXPORTED void free(void *block) { // NOLINT(readability-inconsistent-declaration-parameter-name)
    if (__builtin_expect(arena_holds(block), false))
        arena_free(block);
    else
        NEXT(free)(block, 0, 0);
}

EXPORTED size_t malloc_usable_size(void *block) { // NOLINT(readability-inconsistent-declaration-parameter-name)
    if (arena_holds(block))
        return arena_usable_size(block);
    if (!next_usable_size)
        find_all_next();
    return next_usable_size(block);
}

__attribute__((noinline)) static void *move_out_of_arena(void *block, size_t size) {
    void *moved = size ? malloc(size) : NULL;
    if (moved)
        memcpy(moved, block, MIN(size, arena_usable_size(block)));
    if (moved || !size)
        arena_free(block);
    return moved;
}

EXPORTED void *realloc(void *block, size_t size) { // NOLINT(readability-inconsistent-declaration-parameter-name)
    if (arena_holds(block))
        return move_out_of_arena(block, size);
    if (!next_realloc)
        find_all_next();
    return next_realloc(block, size);
}

void *programs_new(size_t size) __asm__("_Znwm");
static release_fn *watched_delete, *watched_free;
THREAD_LOCAL uintptr_t sought;

static void watch_delete(void *block, size_t second, size_t third) {
    sought = sought == (uintptr_t)block ? 0 : sought;
    watched_delete(block, second, third);
}

static void watch_free(void *block, size_t second, size_t third) {
    sought = sought == (uintptr_t)block ? 0 : sought;
    watched_free(block, second, third);
}

/* Tries it, as a profiler ahead of us passes its calls on and an allocator does not. */
bool release_is_reached(void) {
    release_fn *programs_delete = dlsym(RTLD_DEFAULT, "_ZdlPv");
    watched_delete = dlsym(RTLD_NEXT, "_ZdlPv");
    watched_free = dlsym(RTLD_NEXT, "free");
    if (!watched_delete || !watched_free)
        return false;
    next__ZdlPv = watch_delete;
    next_free = watch_free;
    void *block = programs_new(1);
    sought = (uintptr_t)block;
    programs_delete(block, 0, 0);
    next__ZdlPv = watched_delete;
    next_free = watched_free;
    return !sought;
}

bool release_move_ahead(void) {
    static const struct import imports[] = {
#define ROW(name) {#name, own##name},
        DELETE_OPERATORS(ROW)
#undef ROW
            {0},
    };
    static release_fn *_Atomic *const nexts[] = {
#define ROW(name) &next_##name,
        DELETE_OPERATORS(ROW)
#undef ROW
    };
    for (size_t i = 0; imports[i].name; i++)
        if (imports_is_in_program(dlsym(RTLD_DEFAULT, imports[i].name)))
            return false;
    for (size_t i = 0; imports[i].name; i++) {
        release_fn *first = dlsym(RTLD_DEFAULT, imports[i].name);
        if ((void *)first != imports[i].target)
            *nexts[i] = first;
    }
    return imports_redirect(imports);
}
