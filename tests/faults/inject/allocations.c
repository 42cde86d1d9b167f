/* The program's own malloc() comes before libc's and a sanitizer's, also for the libraries. */
#include "tests/faults/inject/fault.h"

#include <pthread.h>
#include <stddef.h>

static _Thread_local bool spared;

#define STAND_IN(name, parameters, arguments)                                                                          \
    void *libc_##name parameters __asm__("__libc_" #name);                                                             \
    __attribute__((weak)) void *sanitizer_##name parameters __asm__("__interceptor_" #name);                           \
    FAULT_EXPORTED void *name parameters;                                                                              \
    void *name parameters {                                                                                            \
        if (!spared && fault_strikes_allocation())                                                                     \
            return NULL;                                                                                               \
        return sanitizer_##name ? sanitizer_##name arguments : libc_##name arguments;                                  \
    }

/* NOLINTBEGIN(bugprone-macro-parentheses) */
STAND_IN(malloc, (size_t size), (size))
STAND_IN(calloc, (size_t nmemb, size_t size), (nmemb, size))
STAND_IN(realloc, (void *ptr, size_t size), (ptr, size))
/* NOLINTEND(bugprone-macro-parentheses) */

/* A sanitizer calls this as each thread starts, and ends the process if it fails. */
int real_getattr(pthread_t thread, pthread_attr_t *attributes) __asm__("__real_pthread_getattr_np");
int spared_getattr(pthread_t thread, pthread_attr_t *attributes) __asm__("__wrap_pthread_getattr_np");

int spared_getattr(pthread_t thread, pthread_attr_t *attributes) {
    spared = true;
    int code = real_getattr(thread, attributes);
    spared = false;
    return code;
}
