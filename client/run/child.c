#include "client/run/child.h"

#include "client/command.h"
#include "lib/base/times.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STATUS_NOT_EXECUTABLE = 126, STATUS_NOT_FOUND = 127, STATUS_SIGNALLED = 128 };

static volatile sig_atomic_t child;
static int child_status;

/* A terminal's signals reach the whole process group by themselves, except for a hang-up of the session's leader. */
static void pass_on(int number, siginfo_t *sent, void *unused) {
    (void)unused;
    int saved_errno = errno;
    bool is_ours_alone = sent->si_code <= 0 ? sent->si_pid != child && sent->si_pid != getpid()
                                            : number == SIGHUP && getsid(0) == getpid();
    if (!child && (number == SIGINT || number == SIGTERM))
        _exit(STATUS_SIGNALLED + number);
    if (child && is_ours_alone)
        kill(child, number);
    errno = saved_errno;
}

static void wake(int number) {
    (void)number;
}

static void catch_signals(void) {
    static const int passed[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGUSR1,  SIGUSR2, SIGPIPE, SIGALRM,
                                 SIGTERM, SIGCONT, SIGURG,  SIGWINCH, SIGPWR,  SIGABRT};
    const struct sigaction passing = {.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigset_t only_ends;
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        sigaction(passed[i], &passing, NULL);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaction(number, &passing, NULL);
    sigemptyset(&only_ends);
    sigaddset(&only_ends, SIGCHLD);
    sigprocmask(SIG_SETMASK, &only_ends, NULL);
}

/* systemd's sockets and watchdog are meant for the process that it started, and the command stands for that. */
static void take_over(const char *variable, pid_t parent) {
    const char *value = getenv(variable);
    struct short_text own;
    snprintf(own.s, sizeof own.s, "%d", getpid());
    if (value && strtol(value, NULL, 10) == parent)
        setenv(variable, own.s, true);
}

/* SIGKILL cannot be passed on, so the kernel does that. */
static noreturn void become(char *const *argv, pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFL) & O_PATH) /* it was closed, and fd_reserve_standard() has taken its number */
            close(fd);
    take_over("LISTEN_PID", parent);
    take_over("WATCHDOG_PID", parent);
    execvp(argv[0], argv);
    int status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
    command_say("cannot run %s: %s", argv[0], strerror(errno));
    _exit(status);
}

bool child_start(char *const *argv, struct err *err) {
    sigset_t all, mask_before;
    struct sigaction on_end_before;
    pid_t own = getpid();
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &mask_before);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = wake, .sa_flags = SA_RESTART}, &on_end_before);
    pid_t forked = fork();
    if (forked == 0) {
        sigaction(SIGCHLD, &on_end_before, NULL);
        sigprocmask(SIG_SETMASK, &mask_before, NULL);
        become(argv, own);
    }
    if (forked < 0)
        return err_errno(err, "cannot start %s", argv[0]);
    child = forked;
    catch_signals();
    return true;
}

/* As the first process of a container we also inherit orphans. */
static void reap(void) {
    int status;
    for (pid_t ended; child && (ended = waitpid(-1, &status, WNOHANG)) > 0;)
        if (ended == child) {
            child_status = status;
            child = 0;
        }
}

bool child_wait(int fd, int64_t delay_ms) {
    sigset_t none;
    sigemptyset(&none);
    struct timespec delay = timespec_of_time(delay_ms == TIME_NONE ? 0 : delay_ms);
    reap();
    if (child)
        ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, delay_ms == TIME_NONE ? NULL : &delay, &none);
    reap();
    return child;
}

bool child_has_succeeded(void) {
    return child_status == 0;
}

void child_imitate_end(void) {
    if (WIFSIGNALED(child_status)) {
        fflush(NULL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        prctl(PR_SET_DUMPABLE, 0);
        signal(WTERMSIG(child_status), SIG_DFL);
        raise(WTERMSIG(child_status));
    }
    exit(WIFSIGNALED(child_status) ? STATUS_SIGNALLED + WTERMSIG(child_status) : WEXITSTATUS(child_status));
}
