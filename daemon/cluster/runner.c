#include "daemon/cluster/runner.h"

#include "lib/base/hash.h"
#include "lib/base/times.h"

#include <errno.h>
#include <semaphore.h>
#include <sys/param.h>

enum { FIRST_BACK_OFF_MS = 100, LAST_BACK_OFF_MS = 10000 };

static void let_loop_end(void *context) {
    struct runner *runner = context;
    uv_unref((uv_handle_t *)&runner->alive);
}

static void *run_thread(void *context) {
    struct runner *runner = context;
    pthread_setname_np(pthread_self(), runner->name);
    runner->run(runner->context);
    workers_post(runner->daemon->workers, &runner->ending);
    return NULL;
}

bool runner_start(struct runner *runner, struct daemon *daemon, struct err *err) {
    runner->daemon = daemon;
    runner->ending = (struct work_item){.done = let_loop_end, .context = runner};
    runner->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    runner->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    if ((errno = -uv_async_init(&daemon->loop, &runner->alive, NULL)))
        return err_errno(err, "cannot start a thread");
    runner->started = (errno = pthread_create(&runner->thread, NULL, run_thread, runner)) == 0;
    if (!runner->started)
        let_loop_end(runner);
    return runner->started || err_errno(err, "cannot start a thread");
}

void runner_wake(struct runner *runner) {
    pthread_mutex_lock(&runner->lock);
    runner->woken = true;
    pthread_cond_signal(&runner->changed);
    pthread_mutex_unlock(&runner->lock);
}

void runner_stop(struct runner *runner, bool now) {
    runner->stopping = true;
    runner->cancelled = now;
    if (runner->started)
        runner_wake(runner);
}

void runner_join(struct runner *runner) {
    if (runner->started)
        pthread_join(runner->thread, NULL);
}

static void wait_for(struct runner *runner, int64_t duration_ms, bool until_woken) {
    int64_t end_ms = time_monotonic_ms() + duration_ms;
    pthread_mutex_lock(&runner->lock);
    while (!runner->stopping && !(until_woken && runner->woken) && time_monotonic_ms() < end_ms)
        time_wait(&runner->changed, &runner->lock, end_ms);
    runner->woken = false;
    pthread_mutex_unlock(&runner->lock);
}

void runner_sleep(struct runner *runner, int64_t until_ms) {
    wait_for(runner, until_ms == TIME_NONE ? DAY_MS : until_ms - time_now_ms(), true);
}

/* The jitter keeps a fleet from coming back all at once. */
void runner_back_off(struct runner *runner) {
    runner->back_off_ms = MIN(MAX(2 * runner->back_off_ms, FIRST_BACK_OFF_MS), LAST_BACK_OFF_MS);
    uint64_t half_ms = (uint64_t)runner->back_off_ms / 2;
    wait_for(runner, (int64_t)(half_ms + (hash_integer(uv_hrtime()) % half_ms)), false);
}

void runner_reset_back_off(struct runner *runner) {
    runner->back_off_ms = 0;
}

struct runner_call {
    void (*function)(void *context);
    void *context;
    sem_t done;
};

static void make_call(void *context) {
    struct runner_call *call = context;
    call->function(call->context);
    sem_post(&call->done);
}

void runner_call(struct runner *runner, void (*function)(void *context), void *context) {
    struct runner_call call = {.function = function, .context = context};
    struct work_item job = {.done = make_call, .context = &call};
    sem_init(&call.done, 0, 0);
    workers_post(runner->daemon->workers, &job);
    TEMP_FAILURE_RETRY(sem_wait(&call.done));
    sem_destroy(&call.done);
}

struct sharing {
    struct workers *workers;
    enum pool_kind pool;
    void (*function)(void *item);
    struct runner_share *shares;
    size_t count, left;
    sem_t done;
};

struct runner_share {
    struct sharing *sharing;
    void *item;
    struct work_item job;
};

static void run_share(void *context) {
    const struct runner_share *share = context;
    share->sharing->function(share->item);
}

static void share_done(void *context) {
    struct sharing *sharing = ((struct runner_share *)context)->sharing;
    if (--sharing->left == 0)
        sem_post(&sharing->done);
}

static void submit_shares(void *context) {
    struct sharing *sharing = context;
    for (size_t i = 0; i < sharing->count; i++)
        workers_submit(sharing->workers, sharing->pool, &sharing->shares[i].job);
}

bool runner_share_out(struct runner *runner, enum pool_kind pool, void (*function)(void *item), void *items,
                      size_t count, size_t item_bytes, struct err *err) {
    if (count == 0)
        return true;
    SCOPED(free_scoped) struct runner_share *shares = calloc(count, sizeof *shares);
    if (!shares)
        return err_nomem(err);
    struct sharing sharing = {.workers = runner->daemon->workers,
                              .pool = pool,
                              .function = function,
                              .shares = shares,
                              .count = count,
                              .left = count};
    for (size_t i = 0; i < count; i++)
        shares[i] = (struct runner_share){
            &sharing, (char *)items + (i * item_bytes), {.run = run_share, .done = share_done, .context = &shares[i]}};
    struct work_item job = {.done = submit_shares, .context = &sharing};
    sem_init(&sharing.done, 0, 0);
    workers_post(sharing.workers, &job);
    TEMP_FAILURE_RETRY(sem_wait(&sharing.done));
    sem_destroy(&sharing.done);
    return true;
}
