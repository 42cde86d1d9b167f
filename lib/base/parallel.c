#include "lib/base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <sys/param.h>

enum {
    DEFAULT_THREADS = 8,
    STACK_BYTES = 1 << 20, /* stacks count against the symbolizer's memory limit, and no task recurses */
    PART_MIN_ITEMS = 8192, /* starting a thread takes about as long as a pass over so many */
};

#define NO_TASK SIZE_MAX

struct task_pool {
    parallel_task_fn *run;
    void *context;
    size_t count;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t task_ended;
    size_t workers, next_task, failed_task;
    size_t running[PARALLEL_MAX]; /* by worker */
    struct err *err;
};

static _Thread_local struct parallel_thread {
    size_t helpers; /* that it may start */
    bool starts_apart;
    struct task_pool *pool;
    size_t task;
} self;

size_t parallel_cores(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? MIN(CPU_COUNT(&allowed), DEFAULT_THREADS)
                                                               : DEFAULT_THREADS;
}

void parallel_allow(size_t threads) {
    self.helpers = MIN(MAX(threads, 1), PARALLEL_MAX) - 1;
}

void parallel_start_apart(void) {
    self.starts_apart = true;
}

static void *work(void *argument) {
    struct task_pool *pool = argument;
    const struct parallel_thread outside = self;
    pthread_mutex_lock(&pool->lock);
    size_t worker = pool->workers++;
    while (pool->failed_task == NO_TASK && pool->next_task < pool->count) {
        size_t task = pool->running[worker] = pool->next_task++;
        pthread_mutex_unlock(&pool->lock);
        struct err err;
        self = (struct parallel_thread){pool->count == 1 ? outside.helpers : 0, outside.starts_apart, pool, task};
        bool ok = pool->run(pool->context, worker, task, &err);
        pthread_mutex_lock(&pool->lock);
        if (!ok && task < pool->failed_task) {
            pool->failed_task = task;
            *pool->err = err;
        }
        pool->running[worker] = NO_TASK;
        pthread_cond_broadcast(&pool->task_ended);
    }
    pthread_mutex_unlock(&pool->lock);
    self = outside;
    return NULL;
}

static bool has_earlier_task(const struct task_pool *pool, size_t task) {
    for (size_t worker = 0; worker < pool->workers; worker++)
        if (pool->running[worker] < task)
            return true;
    return false;
}

void parallel_await_turn(void) {
    struct task_pool *pool = self.pool;
    pthread_mutex_lock(&pool->lock);
    while (has_earlier_task(pool, self.task))
        pthread_cond_wait(&pool->task_ended, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

static bool avoid_own_core(pthread_attr_t *attributes, cpu_set_t *allowed) {
    if (sched_getaffinity(0, sizeof *allowed, allowed) != 0)
        return false;
    cpu_set_t others = *allowed;
    CPU_CLR(sched_getcpu(), &others);
    return CPU_COUNT(&others) > 0 && pthread_attr_setaffinity_np(attributes, sizeof others, &others) == 0;
}

static size_t start_helpers(struct task_pool *pool, pthread_t *helpers, size_t wanted) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    cpu_set_t allowed;
    bool apart = self.starts_apart && avoid_own_core(&attributes, &allowed);
    size_t started = 0;
    for (; started < wanted && pthread_create(&helpers[started], &attributes, work, pool) == 0; started++)
        if (apart) /* from here on the kernel may move it, as it should if the other cores are busy */
            pthread_setaffinity_np(helpers[started], sizeof allowed, &allowed);
    pthread_attr_destroy(&attributes);
    return started;
}

bool parallel_run(size_t count, parallel_task_fn *run, void *context, struct err *err) {
    struct task_pool pool = {.run = run,
                             .context = context,
                             .count = count,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .task_ended = PTHREAD_COND_INITIALIZER,
                             .failed_task = NO_TASK,
                             .err = err};
    for (size_t worker = 0; worker < PARALLEL_MAX; worker++)
        pool.running[worker] = NO_TASK;
    pthread_t helpers[PARALLEL_MAX - 1];
    size_t started = self.helpers && count > 1 ? start_helpers(&pool, helpers, MIN(self.helpers, count - 1)) : 0;
    work(&pool);
    while (started)
        pthread_join(helpers[--started], NULL);
    pthread_cond_destroy(&pool.task_ended);
    pthread_mutex_destroy(&pool.lock);
    return pool.failed_task == NO_TASK;
}

size_t parallel_parts(size_t items) {
    return MAX(1, MIN(self.helpers + 1, items / PART_MIN_ITEMS));
}

struct range_job {
    size_t items, parts;
    parallel_range_fn *run;
    void *context;
};

static bool run_range(void *context, size_t worker, size_t task, struct err *err) {
    (void)worker;
    const struct range_job *job = context;
    return job->run(job->context,
                    (struct range){task, job->items * task / job->parts, job->items * (task + 1) / job->parts}, err);
}

bool parallel_ranges(size_t items, parallel_range_fn *run, void *context, struct err *err) {
    struct range_job job = {items, parallel_parts(items), run, context};
    if (job.parts == 1)
        return run(context, (struct range){.end = items}, err);
    return parallel_run(job.parts, run_range, &job, err);
}
