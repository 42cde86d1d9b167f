/* Starts the agent before main(), and again in each forked child. */
#include "lib/runtime/agent/host.h"

#include "lib/base/vec.h"
#include "lib/runtime/agent/agent.h"
#include "lib/runtime/agent/exit_file.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long the host can be kept waiting, apart from the exit timeout. */
enum { FORK_WAIT_MS = 2000, START_WAIT_MS = 250, THREADS_WAIT_MS = 2000, HANDOVER_WAIT_MS = 2000 };
/* Outside exit(), the caller may be a signal handler that has interrupted malloc(), and then no dump can be taken. */
enum { LAST_DUMP_WAIT_MS = 10000, SUDDEN_DUMP_WAIT_MS = 1000 };
enum { AGENT_THREADS = 2, THREAD_WATCH_US = 50000, THREAD_END_US = 200 };
/* Large, because the host's thread-local variables come out of it; unusual, so that in a forked child glibc reuses the
 * stacks of the parent's agent, which takes no malloc() while a vanished thread may hold the allocator's lock. */
enum { THREAD_STACK_BYTES = (4 << 20) + (64 << 10) };

typedef int main_fn(int argc, char **argv, char **environment);
typedef int start_main_fn(main_fn *main, int argc, char **argv, void *init, void *fini, void *loader_fini,
                          void *stack_end);

/* libc's hooks take no argument, so this is a variable. */
static struct {
    main_fn *main;
    typeof(pthread_create) *create_thread;
    pthread_key_t main_thread;
    bool started;
    const struct allocator *allocator; /* NULL while the agent is off */
    pid_t first_pid;
    struct kept_environment environment;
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

/* With the lock held. */
static void wait_for_phase(struct agent *agent, enum agent_phase phase, int64_t patience_ms) {
    int64_t deadline_ms = time_monotonic_ms() + patience_ms;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    while ((agent->phase < phase || agent->is_connecting) && agent_wait(agent, deadline_ms))
        ;
    pthread_setcancelstate(cancel_state, NULL);
}

/* The host holds still for a moment, so that what it has inherited can be told from what it does itself, and so that
 * root is connected before it can change its user. */
static bool begin_life(bool inherits) {
    struct agent *agent = &host.agent;
    bool is_root = geteuid() == 0;
    struct relay_address relay = agent->is_root && agent->has_forked ? agent->relay : agent->ancestors_relay;
    *agent = (struct agent){.settings = &host.settings,
                            .allocator = host.allocator,
                            .born_ms = time_monotonic_ms(),
                            .is_child = getpid() != host.first_pid,
                            .is_root = is_root,
                            .inherits = inherits,
                            .ancestors_relay = relay,
                            .dumping = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .phase = inherits ? AGENT_INHERITING : AGENT_RUNNING,
                            .is_connecting = is_root};
    identity_init(&agent->identity);
    (void)fstat(STDERR_FILENO, &agent->standard_error);
    if (is_root)
        relay_address_init(&agent->relay);
    bool started = start_thread(courier_run) && start_thread(dumper_run);
    pthread_mutex_lock(&agent->lock);
    if (started) {
        agent->pid = getpid();
        pthread_setspecific(host.main_thread, agent);
        wait_for_phase(agent, AGENT_RUNNING, START_WAIT_MS);
    } else {
        agent_advance(agent, AGENT_DONE);
    }
    pthread_mutex_unlock(&agent->lock);
    return started;
}

static bool end_life(int64_t dump_wait_ms) {
    struct agent *agent = &host.agent;
    struct timespec deadline = timespec_of_time(time_monotonic_ms() + dump_wait_ms);
    /* A signal handler may come here while its thread has the lock. */
    if (!is_running() || pthread_mutex_clocklock(&agent->lock, CLOCK_MONOTONIC, &deadline) != 0)
        return false;
    int saved_errno = errno;
    bool ends = agent->phase < AGENT_EXITING;
    if (ends) {
        agent_advance(agent, AGENT_EXITING);
        wait_for_phase(agent, AGENT_SENDING, dump_wait_ms);
        agent_advance(agent, AGENT_SENDING);
        wait_for_phase(agent, AGENT_DONE, host.settings.exit_timeout_ms + HANDOVER_WAIT_MS);
    }
    pthread_mutex_unlock(&agent->lock);
    errno = saved_errno;
    return ends;
}

bool host_end_life(void) {
    int64_t stated_ms = host.settings.exit_timeout_is_stated ? host.settings.exit_timeout_ms : 0;
    /* A child's first dump hangs if another thread of its parent was in the allocator at the fork. */
    return end_life(host.agent.phase == AGENT_INHERITING ? 0 : MAX(SUDDEN_DUMP_WAIT_MS, stated_ms));
}

bool host_owes_report(void) {
    return is_running() && (host.agent.sequence || host.agent.has_forked);
}

/* 0 if that cannot be told. */
static size_t count_threads(void) {
    enum { DOTS = 2 };
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 ? tasks.st_nlink - DOTS : 0;
}

bool host_is_single_threaded(void) {
    int saved_errno = errno;
    bool is_single = is_running() && count_threads() <= 1 + AGENT_THREADS;
    errno = saved_errno;
    return is_single;
}

static bool thread_exists(pid_t thread) {
    return !thread || tgkill(getpid(), thread, 0) == 0;
}

bool host_await_threads(void) {
    int saved_errno = errno;
    int64_t deadline_ms = time_monotonic_ms() + THREADS_WAIT_MS;
    bool exist;
    /* The pause also follows the last look, as a thread's id goes a moment before its place in the process. */
    do {
        exist = thread_exists(host.agent.dumper) || thread_exists(host.agent.courier);
        usleep(THREAD_END_US);
    } while (exist && time_monotonic_ms() < deadline_ms);
    errno = saved_errno;
    return !exist;
}

void host_begin_next_life(void) {
    struct agent *agent = &host.agent;
    int saved_errno = errno;
    if (is_running() && agent->phase == AGENT_DONE && host_await_threads()) {
        while (agent->backlog.count) {
            struct agent_report report = backlog_take(&agent->backlog);
            region_deinit(&report.dump);
        }
        region_deinit(&agent->unsent.dump);
        region_deinit(&agent->inherited);
        agent->has_forked = false;
        begin_life(true);
    }
    errno = saved_errno;
}

const struct kept_environment *host_parents_environment(void) {
    return host.allocator && getpid() != host.first_pid ? &host.environment : NULL;
}

static void before_fork(void) {
    struct timespec deadline = timespec_of_time(time_monotonic_ms() + FORK_WAIT_MS);
    if (!is_running())
        return;
    host.agent.has_new_child = true;
    if (!atomic_exchange(&host.agent.has_forked, true))
        pthread_cond_broadcast(&host.agent.changed);
    pthread_mutex_clocklock(&host.agent.dumping, CLOCK_MONOTONIC, &deadline);
}

static void in_parent(void) {
    if (is_running())
        pthread_mutex_unlock(&host.agent.dumping); /* which does nothing if the wait ran out */
}

/* The child has none of the parent's threads, descriptors or dumps. */
static void in_child(void) {
    int saved_errno = errno;
    host.agent.pid = 0;
    if (host.settings.follows_forks)
        begin_life(true);
    errno = saved_errno;
}

static void at_exit(void) {
    struct agent *agent = &host.agent;
    bool ended = end_life(LAST_DUMP_WAIT_MS);
    if (!ended || !host.allocator->skip_exit_dump)
        return;
    /* The allocator's own file would count again what the daemon has had from this process, or from its parent. */
    if (agent->is_complete || (agent->phase == AGENT_DONE && agent->unsent.dump.len &&
                               exit_file_write(agent, host.allocator->exit_dump_path())))
        host.allocator->skip_exit_dump();
}

/* After main() has called pthread_exit(), the process ends with its last thread, and ours must not count. This thread
 * has the host's descriptors, which exit() needs to flush its streams. */
static void *exit_after_hosts_threads(void *unused) {
    enum { MAIN_AND_THIS_THREAD = 2 };
    for (size_t threads; (threads = count_threads());) {
        if (threads <= MAIN_AND_THIS_THREAD + AGENT_THREADS)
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
    for (size_t i = 0; i < COUNT_OF(allocators); i++) {
        const char *its_advice = NULL;
        bool is_active = allocators[i]->is_active(&its_advice);
        *advice = is_active || its_advice ? its_advice : *advice;
        if (is_active)
            return allocators[i];
    }
    return NULL;
}

static bool start_reporting(const struct allocator *allocator, struct err *err) {
    host.allocator = allocator;
    host.first_pid = getpid();
    environment_keep(&host.environment);
    /* Past MemProf's wrapper, which would allocate for our threads. */
    host.create_thread = (typeof(pthread_create) *)dlsym(RTLD_NEXT, "pthread_create");
    if (!host.create_thread)
        host.create_thread = pthread_create;
    if (pthread_key_create(&host.main_thread, main_thread_ends) != 0 ||
        pthread_atfork(before_fork, in_parent, in_child) != 0 || atexit(at_exit) != 0 || !begin_life(false))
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
    else if (allocator && advice)
        runtime_say("%s", advice);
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
