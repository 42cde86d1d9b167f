/* Every operator new and operator delete. Their further arguments are all integers or pointers, so one C type serves
 * them all on x86-64.
 *
 * The C++ library's own operators only call malloc() and free(), so where all of them are those, we do that ourselves.
 * Any other operator is called, and what it returns is counted unless a hook has already counted it on the way. */
#include "lib/runtime/sampler/hooks.h"
#include "lib/runtime/sampler/lock.h"
#include "lib/runtime/sampler/next.h"
#include "lib/runtime/sampler/sampler.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>

typedef void *new_fn(size_t size, uintptr_t second, uintptr_t third, uintptr_t fourth);
typedef void delete_fn(void *pointer, uintptr_t second, uintptr_t third);

enum { ALIGNED = 1, NOTHROW = 2, HINTED = 4, COLD_BELOW = 128 };

#define NEW_FORMS(ROW, name, prefix)                                                                                   \
    ROW(name, prefix "m", 0)                                                                                           \
    ROW(name##_nothrow, prefix "mRKSt9nothrow_t", NOTHROW)                                                             \
    ROW(name##_aligned, prefix "mSt11align_val_t", ALIGNED)                                                            \
    ROW(name##_aligned_nothrow, prefix "mSt11align_val_tRKSt9nothrow_t", ALIGNED | NOTHROW)                            \
    ROW(name##_hinted, prefix "m12__hot_cold_t", HINTED)                                                               \
    ROW(name##_nothrow_hinted, prefix "mRKSt9nothrow_t12__hot_cold_t", NOTHROW | HINTED)                               \
    ROW(name##_aligned_hinted, prefix "mSt11align_val_t12__hot_cold_t", ALIGNED | HINTED)                              \
    ROW(name##_aligned_nothrow_hinted, prefix "mSt11align_val_tRKSt9nothrow_t12__hot_cold_t",                          \
        ALIGNED | NOTHROW | HINTED)
#define DELETE_FORMS(ROW, name, prefix)                                                                                \
    ROW(name, prefix "Pv", 0)                                                                                          \
    ROW(name##_sized, prefix "Pvm", 0)                                                                                 \
    ROW(name##_nothrow, prefix "PvRKSt9nothrow_t", 0)                                                                  \
    ROW(name##_aligned, prefix "PvSt11align_val_t", 0)                                                                 \
    ROW(name##_sized_aligned, prefix "PvmSt11align_val_t", 0)                                                          \
    ROW(name##_aligned_nothrow, prefix "PvSt11align_val_tRKSt9nothrow_t", 0)
#define EACH_NEW(ROW) NEW_FORMS(ROW, new_one, "_Znw") NEW_FORMS(ROW, new_array, "_Zna")
#define EACH_DELETE(ROW) DELETE_FORMS(ROW, delete_one, "_Zdl") DELETE_FORMS(ROW, delete_array, "_Zda")

#define ROW(name, symbol, traits) FORM_##name,
enum new_form { EACH_NEW(ROW) EACH_DELETE(ROW) FORM_COUNT };
#undef ROW

#define ROW(name, symbol, traits) {symbol, traits},
static const struct {
    const char *symbol;
    unsigned traits;
} forms[FORM_COUNT] = {EACH_NEW(ROW) EACH_DELETE(ROW)};
#undef ROW

static bool resolved;
static bool is_direct[FORM_COUNT]; /* we call malloc() or free() in its place */
static bool is_standard[FORM_COUNT];
static void *operators[FORM_COUNT];

void hooks_new_resolve(void) {
    if (resolved)
        return;
    bool was_inside = thread_is_inside, all_standard = true;
    thread_is_inside = true;
    next_resolve();
    /* A lookup that fails is slow, and most programs have none of these. */
    bool any = next_find(forms[FORM_new_one].symbol), hinted = any && next_find(forms[FORM_new_one_hinted].symbol);
    const void *library = any ? next_find("__cxa_throw") : NULL;
    for (enum new_form form = 0; any && form < FORM_COUNT; form++) {
        if (forms[form].traits & HINTED && !hinted)
            continue;
        operators[form] = next_find(forms[form].symbol);
        is_standard[form] = next_same_module(operators[form], library);
        if (!is_standard[form])
            next_add_allocator(operators[form]);
        if (!(forms[form].traits & HINTED))
            all_standard &= is_standard[form] && next_same_module(dlsym(RTLD_DEFAULT, forms[form].symbol), forms);
    }
    for (enum new_form form = 0; form < FORM_COUNT; form++)
        is_direct[form] = !operators[form] || (all_standard && is_standard[form]);
    resolved = true;
    thread_is_inside = was_inside;
}

/* The real one calls the new-handler, and throws or returns NULL. */
static __attribute__((noinline)) void *fail(enum new_form form, size_t size, uintptr_t second, uintptr_t third) {
    form -= forms[form].traits & HINTED ? FORM_new_one_hinted - FORM_new_one : 0;
    void *real = operators[form];
    real = real ? real : next_find_in("libstdc++.so.6", forms[form].symbol);
    real = real ? real : next_find_in("libc++.so.1", forms[form].symbol);
    if (!real && !(forms[form].traits & NOTHROW))
        abort();
    return real ? ((new_fn *)real)(size, second, third, 0) : NULL;
}

static void *new_directly(enum new_form form, size_t size, uintptr_t second, uintptr_t third) {
    void *pointer = forms[form].traits & ALIGNED ? memalign(second, size) : malloc(size);
    return pointer ? pointer : fail(form, size, second, third);
}

static void release_for_move(void *pointer, size_t alignment) {
    delete_fn *delete = (delete_fn *)operators[alignment ? FORM_delete_one_aligned : FORM_delete_one];
    delete (pointer, alignment, 0);
}

static inline void *new_by_operator(enum new_form form, size_t size, uintptr_t second, uintptr_t third,
                                    uintptr_t fourth) {
    uint64_t countdown = sampler_thread.countdown, slow_calls = sampler_thread.slow_calls;
    void *pointer = ((new_fn *)operators[form])(size, second, third, fourth);
    bool is_counted = countdown != sampler_thread.countdown || slow_calls != sampler_thread.slow_calls;
    if (is_standard[form] || is_counted || sampler_passes(size))
        return pointer;
    sampler_start();
    size_t alignment = forms[form].traits & ALIGNED ? second : 0;
    return sampler_consider(pointer, size, &(struct placement){.alignment = alignment, .release = release_for_move});
}

static __attribute__((noinline)) void *new_slowly(size_t size, uintptr_t second, uintptr_t third, uintptr_t fourth,
                                                  enum new_form form) {
    unsigned traits = forms[form].traits;
    if (!resolved)
        hooks_new_resolve();
    if (traits & HINTED) {
        uintptr_t hint = traits & ALIGNED && traits & NOTHROW ? fourth : traits & (ALIGNED | NOTHROW) ? third : second;
        sampler_thread.hint = (uint8_t)hint < COLD_BELOW ? HINT_COLD : HINT_NOT_COLD;
    }
    void *pointer =
        is_direct[form] ? new_directly(form, size, second, third) : new_by_operator(form, size, second, third, fourth);
    if (traits & HINTED)
        sampler_thread.hint = HINT_NONE;
    return pointer;
}

/* The common call keeps nothing but the size across malloc(). */
static inline __attribute__((always_inline)) void *hook_new(enum new_form form, size_t size, uintptr_t second,
                                                            uintptr_t third, uintptr_t fourth) {
    if (forms[form].traits & (ALIGNED | HINTED) || __builtin_expect(!is_direct[form], false) || !sampler_passes(size))
        return new_slowly(size, second, third, fourth, form);
    void *pointer = next.malloc(size);
    return __builtin_expect(!!pointer, true) ? pointer : fail(form, size, forms[form].traits & NOTHROW ? second : 0, 0);
}

static __attribute__((noinline)) void delete_slowly(void *pointer, uintptr_t second, uintptr_t third,
                                                    enum new_form form) {
    struct object object = {0};
    hooks_new_resolve();
    /* A standard one may lead to an operator of the program's, and ends in our free(). */
    if (!is_standard[form] || is_direct[form])
        sampler_forget(pointer, &object);
    if (object.moved || is_direct[form])
        next.free(pointer);
    else
        ((delete_fn *)operators[form])(pointer, second, third);
}

static inline __attribute__((always_inline)) void hook_delete(enum new_form form, void *pointer, uintptr_t second,
                                                              uintptr_t third) {
    bool is_unknown = !objects_may_hold(pointer);
    if (is_unknown && __builtin_expect(is_direct[form], true))
        next.free(pointer);
    else if (!is_unknown || !resolved)
        delete_slowly(pointer, second, third, form);
    else
        ((delete_fn *)operators[form])(pointer, second, third);
}

#define ROW(name, symbol, traits)                                                                                      \
    HOOK new_fn name __asm__(symbol);                                                                                  \
    void *name(size_t size, uintptr_t second, uintptr_t third, uintptr_t fourth) {                                     \
        return hook_new(FORM_##name, size, second, third, fourth);                                                     \
    }
EACH_NEW(ROW)
#undef ROW

#define ROW(name, symbol, traits)                                                                                      \
    HOOK delete_fn name __asm__(symbol);                                                                               \
    void name(void *pointer, uintptr_t second, uintptr_t third) {                                                      \
        hook_delete(FORM_##name, pointer, second, third);                                                              \
    }
EACH_DELETE(ROW)
#undef ROW
