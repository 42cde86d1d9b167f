/* The functions of libc by which a process ends without exit(), or for which it must have one thread. Each is called
 * also in a child of vfork() and before the agent has started, where it only passes the call on. */
#include "lib/runtime/agent/host.h"

#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#define HOOK __attribute__((visibility("default")))

static struct {
    typeof(_exit) *exit;
    typeof(daemon) *daemon;
    typeof(execve) *execve, *execvpe;
    typeof(fexecve) *fexecve;
    typeof(unshare) *unshare;
    typeof(setns) *setns;
} next;

/* At load, because dlsym() is not safe in a signal handler or a forked child. Another library's constructor can come
 * earlier still. */
__attribute__((constructor)) static void find_next(void) {
    if (next.setns)
        return;
    next.exit = (typeof(next.exit))dlsym(RTLD_NEXT, "_exit");
    next.daemon = (typeof(next.daemon))dlsym(RTLD_NEXT, "daemon");
    next.execve = (typeof(next.execve))dlsym(RTLD_NEXT, "execve");
    next.execvpe = (typeof(next.execvpe))dlsym(RTLD_NEXT, "execvpe");
    next.fexecve = (typeof(next.fexecve))dlsym(RTLD_NEXT, "fexecve");
    next.unshare = (typeof(next.unshare))dlsym(RTLD_NEXT, "unshare");
    next.setns = (typeof(next.setns))dlsym(RTLD_NEXT, "setns");
}

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name): libc's names */

HOOK void _exit(int status) {
    find_next();
    host_end_life();
    next.exit(status);
    __builtin_unreachable();
}

HOOK void _Exit(int status) {
    _exit(status);
}

/* Its parent leaves by a call inside libc, which no hook sees. */
HOOK int daemon(int keeps_folder, int keeps_streams) {
    find_next();
    bool ended = host_end_life();
    int result = next.daemon(keeps_folder, keeps_streams);
    if (ended)
        host_begin_next_life();
    return result;
}

/* Most children exec at once, and are not worth a report. */
static bool end_before_exec(void) {
    find_next();
    return host_owes_report() && host_end_life();
}

static int fail_exec(bool ended) {
    if (ended)
        host_begin_next_life();
    return -1;
}

static int run_program(bool searches, const char *path, char *const *argv, char *const *environment) {
    const struct kept_environment *kept = host_parents_environment();
    if (kept && environment_is_lost(kept, path, environment))
        environment = environment_restore(kept, environment,
                                          (char **)alloca(environment_room(kept, environment) * sizeof(char *)));
    bool ended = end_before_exec();
    (searches ? next.execvpe : next.execve)(path, argv, environment);
    return fail_exec(ended);
}

HOOK int execve(const char *path, char *const argv[], char *const environment[]) {
    return run_program(false, path, argv, environment);
}

HOOK int execvpe(const char *path, char *const argv[], char *const environment[]) {
    return run_program(true, path, argv, environment);
}

HOOK int execv(const char *path, char *const argv[]) {
    return run_program(false, path, argv, environ);
}

HOOK int execvp(const char *path, char *const argv[]) {
    return run_program(true, path, argv, environ);
}

HOOK int fexecve(int fd, char *const argv[], char *const environment[]) {
    bool ended = end_before_exec();
    next.fexecve(fd, argv, environment);
    return fail_exec(ended);
}

static int run_listed(bool searches, bool lists_environment, const char *path, const char *first, va_list rest) {
    size_t count = 0;
    va_list counted;
    va_copy(counted, rest);
    for (const char *argument = first; argument; argument = va_arg(counted, char *))
        count++;
    va_end(counted);
    char **argv = (char **)alloca((count + 1) * sizeof *argv);
    argv[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        argv[i] = va_arg(rest, char *);
    return run_program(searches, path, argv, lists_environment ? va_arg(rest, char **) : environ);
}

#define LISTED_EXEC(name, searches, lists_environment)                                                                 \
    HOOK int name(const char *path, const char *first, ...) {                                                          \
        va_list rest;                                                                                                  \
        va_start(rest, first);                                                                                         \
        int result = run_listed(searches, lists_environment, path, first, rest);                                       \
        va_end(rest);                                                                                                  \
        return result;                                                                                                 \
    }
LISTED_EXEC(execl, false, false)
LISTED_EXEC(execle, false, true)
LISTED_EXEC(execlp, true, false)

/* The kernel refuses some namespaces to a process with threads. If those are only ours, they step aside. */
static bool makes_way(int result) {
    return result != 0 && (errno == EINVAL || errno == EUSERS) && host_is_single_threaded() && host_end_life() &&
           host_await_threads();
}

HOOK int unshare(int flags) {
    find_next();
    int result = next.unshare(flags);
    if (makes_way(result)) {
        result = next.unshare(flags);
        host_begin_next_life();
    }
    return result;
}

HOOK int setns(int fd, int kind) {
    find_next();
    int result = next.setns(fd, kind);
    if (makes_way(result)) {
        result = next.setns(fd, kind);
        host_begin_next_life();
    }
    return result;
}

/* NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
