#include "lib/symbolizer/workers.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

/* Stacks count against the memory limit, and nothing here recurses. */
enum { STACK_BYTES = 1 << 20 };

struct thread_pool {
    task_fn *run;
    void *context;
    size_t count;
    atomic_size_t next_task, next_worker;
    atomic_bool failed;
    struct err *err;
};

static void *work(void *argument) {
    struct thread_pool *pool = argument;
    size_t worker = atomic_fetch_add(&pool->next_worker, 1);
    struct err err;
    for (size_t task; !atomic_load(&pool->failed) && (task = atomic_fetch_add(&pool->next_task, 1)) < pool->count;)
        if (!pool->run(pool->context, worker, task, &err) && !atomic_exchange(&pool->failed, true))
            *pool->err = err;
    return NULL;
}

bool workers_run(size_t count, task_fn *run, void *context, struct err *err) {
    struct thread_pool pool = {.run = run, .context = context, .count = count, .err = err};
    cpu_set_t allowed;
    size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : WORKERS_MAX;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t helpers[WORKERS_MAX - 1];
    size_t started = 0;
    while (started + 1 < WORKERS_MAX && started + 1 < cores && started + 1 < count &&
           pthread_create(&helpers[started], &attributes, work, &pool) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    work(&pool);
    while (started)
        pthread_join(helpers[--started], NULL);
    return !pool.failed;
}
