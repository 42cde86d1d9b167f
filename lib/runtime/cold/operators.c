/* Every operator new that takes a __hot_cold_t. A cold object goes to the arena. Any other, and a cold one that cannot,
 * goes to the program's plain operator, which also deals with a lack of memory. */
#include "lib/runtime/cold/advice.h"
#include "lib/runtime/cold/arena.h"
#include "lib/runtime/cold/release.h"
#include "lib/runtime/common/unsampled.h"

#include <pthread.h>

/* clang's hints are 1 for cold, and from 128 up for the rest. */
enum { LEAST_HINT_NOT_COLD = 128 };

static size_t least_cold_bytes = SIZE_MAX;
static __thread __attribute__((tls_model("initial-exec"))) bool starting;

/* A cold block that went back to another allocator would crash it. jemalloc knows its own, but would put a small one
 * into a thread's cache and hand it out for a hot object. */
static void start(void) {
    size_t cached_bytes;
    starting = true;
    bool has_jemalloc = arena_find_programs_jemalloc(&cached_bytes);
    bool reached = release_is_reached() || (has_jemalloc && release_move_ahead());
    if ((reached || has_jemalloc) && arena_create())
        least_cold_bytes = reached ? 0 : cached_bytes + 1;
    starting = false;
}

/* It starts inside an operator new, so the sampler would take what it allocates for that call's object. */
static void start_unsampled(void) {
    if (memprofd_run_unsampled)
        memprofd_run_unsampled(start);
    else
        start();
}

__attribute__((noinline)) static void *allocate_cold(size_t size, size_t alignment) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (starting)
        return NULL;
    pthread_once(&once, start_unsampled);
    void *block = size >= least_cold_bytes ? arena_allocate(size, alignment) : NULL;
    if (block)
        advice_note_allocation();
    return block;
}

#define LIST(...) __VA_ARGS__
/* The cold case is a function of its own, so that the other is a comparison and a jump. */
#define DEFINE_NEW(name, parameters, arguments, alignment)                                                             \
    void *plain##name(LIST parameters) __asm__(#name);                                                                 \
    __attribute__((noinline)) static void *cold##name(LIST parameters) {                                               \
        void *block = allocate_cold(size, alignment);                                                                  \
        return block ? block : plain##name(LIST arguments);                                                            \
    }                                                                                                                  \
    __attribute__((visibility("default"))) void *hinted##name(LIST parameters,                                         \
                                                              uint8_t hint) __asm__(#name "12__hot_cold_t");           \
    void *hinted##name(LIST parameters, uint8_t hint) {                                                                \
        return __builtin_expect(hint < LEAST_HINT_NOT_COLD, false) ? cold##name(LIST arguments)                        \
                                                                   : plain##name(LIST arguments);                      \
    }

#define DEFINE_FORMS(name)                                                                                             \
    DEFINE_NEW(name, (size_t size), (size), 0)                                                                         \
    DEFINE_NEW(name##RKSt9nothrow_t, (size_t size, const void *nothrow), (size, nothrow), 0)                           \
    DEFINE_NEW(name##St11align_val_t, (size_t size, size_t align), (size, align), align)                               \
    DEFINE_NEW(name##St11align_val_tRKSt9nothrow_t, (size_t size, size_t align, const void *nothrow),                  \
               (size, align, nothrow), align)

DEFINE_FORMS(_Znwm)
DEFINE_FORMS(_Znam)
