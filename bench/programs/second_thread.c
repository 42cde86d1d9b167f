/* Preloaded, it makes libc treat the program as one with threads. */
#include <pthread.h>

static void *end_at_once(void *unused) {
    return unused;
}

__attribute__((constructor)) static void start_a_thread(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, end_at_once, NULL) == 0)
        pthread_join(thread, NULL);
}
