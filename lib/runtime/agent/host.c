/* Where the host's threads enter the agent: at the start of main(), around a fork, and at the exit. */
#include "lib/base/vec.h"
#include "lib/runtime/agent/agent.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long the host can be kept waiting, apart from the exit timeout. */
enum { FORK_WAIT_MS = 2000, CHILD_WAIT_MS = 250, LAST_DUMP_WAIT_MS = 10000 };
enum { AGENT_THREADS = 2, THREAD_WATCH_US = 50000 };
/* Large, because the host's thread-local variables come out of it; unusual, so that in a forked child glibc reuses the
 * stacks of the parent's agent, which takes no malloc() while a vanished thread may hold the allocator's lock. */
enum { THREAD_STACK_BYTES = (4 << 20) + (64 << 10) };

typedef int main_fn(int argc, char **argv, char **environment);
typedef int start_main_fn(main_fn *main, int argc, char **argv, void *init, void *fini, void *loader_fini,
                          void *stack_end);

/* libc's hooks take no argument, so this is the library's one variable. */
static struct {
    main_fn *main;
    typeof(pthread_create) *create_thread;
    pthread_key_t main_thread;
    bool started;
    struct runtime_settings settings;
    struct agent agent;
} host;

/* The thread blocks every signal, so those meant for the host never land on it. */
static bool start_thread(void *(*run)(void *)) {
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = host.create_thread(&thread, &attributes, run, &host.agent);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !failure;
}

static bool is_running(void) {
    return host.agent.pid == getpid();
}

static bool begin_life(const struct allocator *allocator, pid_t parent) {
    struct agent *agent = &host.agent;
    *agent = (struct agent){.settings = &host.settings,
                            .allocator = allocator,
                            .parent = parent,
                            .dumping = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .phase = parent ? AGENT_FORKED : AGENT_RUNNING};
    identity_init(&agent->identity);
    if (start_thread(courier_run) && start_thread(sampler_run)) {
        agent->pid = getpid();
        pthread_setspecific(host.main_thread, agent);
        return true;
    }
    pthread_mutex_lock(&agent->lock);
    agent_set_phase(agent, AGENT_DONE);
    pthread_mutex_unlock(&agent->lock);
    return false;
}

/* With the lock held. */
static void wait_for_phase(struct agent *agent, enum agent_phase phase, int64_t patience_ms) {
    int64_t deadline_ms = time_monotonic_ms() + patience_ms;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    while (agent->phase < phase && agent_wait(agent, deadline_ms))
        ;
    pthread_setcancelstate(cancel_state, NULL);
}

static void before_fork(void) {
    struct timespec deadline = timespec_of_time(time_monotonic_ms() + FORK_WAIT_MS);
    if (is_running())
        pthread_mutex_clocklock(&host.agent.dumping, CLOCK_MONOTONIC, &deadline);
}

static void in_parent(void) {
    if (is_running())
        pthread_mutex_unlock(&host.agent.dumping); /* which does nothing if the wait ran out */
}

/* The child has none of the parent's threads, descriptors or dumps. It holds still for a moment, so that what it has
 * inherited can be told from what it does itself. */
static void in_child(void) {
    struct agent *agent = &host.agent;
    int saved_errno = errno;
    pid_t parent = agent->pid;
    agent->pid = 0;
    if (parent && host.settings.follows_forks && begin_life(agent->allocator, parent)) {
        pthread_mutex_lock(&agent->lock);
        wait_for_phase(agent, AGENT_RUNNING, CHILD_WAIT_MS);
        pthread_mutex_unlock(&agent->lock);
    }
    errno = saved_errno;
}

static void at_exit(void) {
    struct agent *agent = &host.agent;
    struct timespec deadline = timespec_of_time(time_monotonic_ms() + CHILD_WAIT_MS + LAST_DUMP_WAIT_MS);
    /* A signal handler may call exit() while its thread has the lock. */
    if (!is_running() || pthread_mutex_clocklock(&agent->lock, CLOCK_MONOTONIC, &deadline) != 0)
        return;
    if (agent->phase < AGENT_EXITING) {
        agent_set_phase(agent, AGENT_EXITING);
        wait_for_phase(agent, AGENT_SENDING, LAST_DUMP_WAIT_MS);
        wait_for_phase(agent, AGENT_DONE, host.settings.exit_timeout_ms);
    }
    if (agent->delivered && agent->allocator->skip_exit_dump)
        agent->allocator->skip_exit_dump();
    pthread_mutex_unlock(&agent->lock);
}

/* After main() has called pthread_exit(), the process ends with its last thread, and ours must not count. This thread
 * has the host's descriptors, which exit() needs to flush its streams. */
static void *exit_after_hosts_threads(void *unused) {
    enum { DOTS = 2, MAIN_AND_THIS_THREAD = 2 };
    struct stat tasks;
    while (stat("/proc/self/task", &tasks) == 0) {
        if (tasks.st_nlink <= DOTS + MAIN_AND_THIS_THREAD + AGENT_THREADS)
            exit(EXIT_SUCCESS);
        usleep(THREAD_WATCH_US);
    }
    return unused;
}

static void main_thread_ends(void *unused) {
    (void)unused;
    if (is_running() && gettid() == getpid())
        start_thread(exit_after_hosts_threads);
}

static const struct allocator *find_allocator(const char **advice) {
    static const struct allocator *const allocators[] = {&allocator_memprof, &allocator_jemalloc,
                                                         &allocator_gperftools};
    for (size_t i = 0; i < COUNT_OF(allocators); i++)
        if (allocators[i]->is_active(advice))
            return allocators[i];
    return NULL;
}

static bool start_reporting(const struct allocator *allocator, struct err *err) {
    /* Past MemProf's wrapper, which would allocate for our threads. */
    host.create_thread = (typeof(pthread_create) *)dlsym(RTLD_NEXT, "pthread_create");
    if (!host.create_thread)
        host.create_thread = pthread_create;
    if (pthread_key_create(&host.main_thread, main_thread_ends) != 0 ||
        pthread_atfork(before_fork, in_parent, in_child) != 0 || atexit(at_exit) != 0 || !begin_life(allocator, 0))
        return err_set(err, ERR_UNAVAILABLE, "cannot start its threads");
    return true;
}

/* LD_PRELOAD also reaches the shells and tools that the host runs, so without a profiler it says nothing. */
static void start(void) {
    int saved_errno = errno;
    struct err err;
    const char *advice = NULL;
    const struct allocator *allocator = find_allocator(&advice);
    bool valid = runtime_settings_read(&host.settings, &err);
    host.started = true;
    if (allocator && !(valid && start_reporting(allocator, &err)))
        runtime_say("off: %s", err.msg);
    else if (!allocator && (advice || host.settings.verbose))
        runtime_say("off: %s", advice ? advice : "the program has neither MemProf, jemalloc nor gperftools");
    errno = saved_errno;
}

/* By now the profilers have started, and an exit handler will run before those with which they write their own dumps
 * and shut down. */
static int enter_main(int argc, char **argv, char **environment) {
    if (!host.started)
        start();
    else if (is_running())
        (void)atexit(at_exit);
    return host.main(argc, argv, environment);
}

/* Every program calls this, which also keeps --as-needed from dropping the library. */
start_main_fn start_main __asm__("__libc_start_main") __attribute__((visibility("default")));

int start_main(main_fn *main, int argc, char **argv, void *init, void *fini, void *loader_fini, void *stack_end) {
    start_main_fn *next = (start_main_fn *)dlsym(RTLD_NEXT, "__libc_start_main");
    host.main = main;
    return next(enter_main, argc, argv, init, fini, loader_fini, stack_end);
}

/* If the library is loaded after libc, by dlopen() or for another library, start_main() is never called. */
__attribute__((constructor)) static void on_load(void) {
    Dl_info first, own;
    if (!dladdr(dlsym(RTLD_DEFAULT, "__libc_start_main"), &first) || !dladdr(&host, &own) ||
        first.dli_fbase != own.dli_fbase)
        start();
}
