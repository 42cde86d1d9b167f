/* A thread of its own for work that blocks on the network for as long as the daemon runs. The loop stays alive until
 * the thread has ended. */
#pragma once

#include "daemon/daemon.h"

#include <pthread.h>
#include <stdatomic.h>

/* The owner zeroes it and sets the first three members. */
struct runner {
    const char *name;
    void (*run)(void *context);
    void *context;

    atomic_bool stopping;  /* the thread should finish what it can, and end */
    atomic_bool cancelled; /* it should end now */

    struct daemon *daemon;
    bool started;
    pthread_t thread;
    uv_async_t alive;
    struct work_item ending;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool woken;
    int64_t back_off_ms;
};

/* Thread: the loop's. */
bool runner_start(struct runner *runner, struct daemon *daemon, struct err *err);
void runner_wake(struct runner *runner);
/* As in struct daemon_part. These two accept a runner that was never started. */
void runner_stop(struct runner *runner, bool now);
void runner_join(struct runner *runner);

/* Thread: the runner's. A stop ends either wait. */
/* Waits for runner_wake(), and at most until that time, unless it is TIME_NONE. */
void runner_sleep(struct runner *runner, int64_t until_ms);
/* Waits for a random time, whose bound doubles with each call up to ten seconds. */
void runner_back_off(struct runner *runner);
void runner_reset_back_off(struct runner *runner);
/* Has the loop call the function, and waits for that. */
void runner_call(struct runner *runner, void (*function)(void *context), void *context);
/* Has the workers call the function with each of `count` items of an array, and waits for them all. */
bool runner_share_out(struct runner *runner, enum pool_kind pool, void (*function)(void *item), void *items,
                      size_t count, size_t item_bytes, struct err *err);
