#include "daemon/workers.h"

#include "lib/base/vec.h"

#include <errno.h>
#include <pthread.h>

/* Queries wait for disks and symbolizers as well as compute, so they get more threads than there are cores. */
enum { EXTRA_QUERY_THREADS = 4, FILE_THREADS = 4 };

struct job_queue {
    struct work_item *first, *last;
    size_t len;
};

struct pool {
    struct workers *workers;
    const char *name;
    size_t max_threads, waiting_threads;
    VEC(pthread_t) threads;
    struct job_queue todo;
    pthread_cond_t wake;
};

struct workers {
    pthread_mutex_t lock; /* guards the shared queues, waiting_threads and `ending` */
    struct pool pools[POOL_COUNT];
    struct job_queue ran, posted; /* by other threads */
    bool ending;
    uv_async_t signal;
    struct job_queue deferred; /* posted by the loop itself, which needs neither the lock nor a system call */
    uv_idle_t next_turn;
    uint64_t submitted;
    size_t busy;
    pthread_t loop_thread;
};

static void queue_push(struct job_queue *queue, struct work_item *job) {
    job->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = job;
    queue->last = job;
    queue->len++;
}

static struct work_item *queue_pop(struct job_queue *queue) {
    struct work_item *job = queue->first;
    if (job) {
        queue->first = job->next;
        queue->len--;
    }
    return job;
}

static void *work(void *context) {
    struct pool *pool = context;
    struct workers *workers = pool->workers;
    pthread_setname_np(pthread_self(), pool->name);
    pthread_mutex_lock(&workers->lock);
    while (!workers->ending) {
        struct work_item *job = queue_pop(&pool->todo);
        if (!job) {
            pool->waiting_threads++;
            pthread_cond_wait(&pool->wake, &workers->lock);
            pool->waiting_threads--;
            continue;
        }
        pthread_mutex_unlock(&workers->lock);
        job->run(job->context);
        pthread_mutex_lock(&workers->lock);
        queue_push(&workers->ran, job);
        /* Under the lock, so that the loop cannot finish the job, end and close the handle first. */
        uv_async_send(&workers->signal);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static void finish_jobs(uv_async_t *signal) {
    struct workers *workers = signal->data;
    pthread_mutex_lock(&workers->lock);
    struct job_queue ran = workers->ran, posted = workers->posted;
    workers->ran = workers->posted = (struct job_queue){0};
    pthread_mutex_unlock(&workers->lock);

    workers->busy -= ran.len;
    for (struct work_item *job; (job = queue_pop(&ran)) || (job = queue_pop(&posted));)
        job->done(job->context);
    if (workers->busy == 0)
        uv_unref((uv_handle_t *)signal);
}

static void finish_deferred(uv_idle_t *next_turn) {
    struct workers *workers = next_turn->data;
    struct job_queue deferred = workers->deferred;
    workers->deferred = (struct job_queue){0};
    uv_idle_stop(next_turn);
    for (struct work_item *job; (job = queue_pop(&deferred));)
        job->done(job->context);
}

static bool add_thread(struct pool *pool) {
    if (!vec_reserve(&pool->threads, 1))
        return false;
    errno = pthread_create(&pool->threads.at[pool->threads.len], NULL, work, pool);
    pool->threads.len += errno == 0;
    return errno == 0;
}

bool workers_create(uv_loop_t *loop, size_t cores, struct workers **out, struct err *err) {
    struct workers *workers = *out = malloc(sizeof *workers);
    if (!workers)
        return err_nomem(err);
    *workers = (struct workers){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .loop_thread = pthread_self(),
        .pools = {[POOL_DECODE] = {.name = "decode", .max_threads = cores},
                  [POOL_COMMIT] = {.name = "commit", .max_threads = 1},
                  [POOL_FILES] = {.name = "files", .max_threads = FILE_THREADS},
                  [POOL_QUERY] = {.name = "query", .max_threads = cores + EXTRA_QUERY_THREADS},
                  [POOL_FLEET] = {.name = "fleet", .max_threads = cores + EXTRA_QUERY_THREADS},
                  [POOL_SNAPSHOT] = {.name = "snapshot", .max_threads = 1},
                  [POOL_UPKEEP] = {.name = "upkeep", .max_threads = 1},
                  [POOL_SCRAPE] = {.name = "scrape", .max_threads = 1},
                  [POOL_METRICS] = {.name = "metrics", .max_threads = 2}},
    };
    for (struct pool *pool = workers->pools; pool < workers->pools + POOL_COUNT; pool++) {
        pool->workers = workers;
        pool->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    }
    errno = -uv_async_init(loop, &workers->signal, finish_jobs);
    if (errno)
        return err_errno(err, "cannot start the workers");
    uv_idle_init(loop, &workers->next_turn);
    workers->signal.data = workers->next_turn.data = workers;
    uv_unref((uv_handle_t *)&workers->signal);
    /* With one thread in each pool from the start, submitting cannot fail. */
    for (size_t kind = 0; kind < POOL_COUNT; kind++)
        if (!add_thread(&workers->pools[kind]))
            return err_errno(err, "cannot start a thread");
    return true;
}

void workers_destroy(struct workers *workers) {
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->ending = true;
    pthread_mutex_unlock(&workers->lock);
    for (struct pool *pool = workers->pools; pool < workers->pools + POOL_COUNT; pool++) {
        pthread_cond_broadcast(&pool->wake);
        for (size_t i = 0; i < pool->threads.len; i++)
            pthread_join(pool->threads.at[i], NULL);
        vec_deinit(&pool->threads);
    }
    free(workers);
}

void workers_submit(struct workers *workers, enum pool_kind kind, struct work_item *job) {
    struct pool *pool = &workers->pools[kind];
    workers->submitted++;
    workers->busy++;
    uv_ref((uv_handle_t *)&workers->signal);
    pthread_mutex_lock(&workers->lock);
    queue_push(&pool->todo, job);
    bool short_of_threads = pool->todo.len > pool->waiting_threads;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&pool->wake);
    if (short_of_threads && pool->threads.len < pool->max_threads)
        add_thread(pool); /* if it fails, those that exist do the work */
}

void workers_post(struct workers *workers, struct work_item *job) {
    if (pthread_equal(pthread_self(), workers->loop_thread)) {
        queue_push(&workers->deferred, job);
        uv_idle_start(&workers->next_turn, finish_deferred);
        return;
    }
    pthread_mutex_lock(&workers->lock);
    queue_push(&workers->posted, job);
    uv_async_send(&workers->signal);
    pthread_mutex_unlock(&workers->lock);
}

uint64_t workers_submitted(const struct workers *workers) {
    return workers->submitted;
}

size_t workers_busy(const struct workers *workers) {
    return workers->busy;
}
