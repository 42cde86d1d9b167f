#include "lib/runtime/common/hooks_end.h"

#include <alloca.h>
#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier): libc's names

static struct {
    typeof(_exit) *_exit, *quick_exit;
    typeof(daemon) *daemon;
    typeof(execve) *execve, *execvpe;
    typeof(fexecve) *fexecve;
    typeof(execveat) *execveat;
} real;

/* libc has all of these, and a lookup that succeeds allocates nothing. */
void hooks_end_resolve(void) {
#define RESOLVE(name) (real.name = (typeof(real.name))dlsym(RTLD_NEXT, #name))
    RESOLVE(_exit);
    RESOLVE(quick_exit);
    RESOLVE(daemon);
    RESOLVE(execve);
    RESOLVE(execvpe);
    RESOLVE(fexecve);
    RESOLVE(execveat);
#undef RESOLVE
}

/* Another library's constructor can come before ours. */
#define REAL(name) (real.name ? real.name : (hooks_end_resolve(), real.name))

HOOK void _exit(int status) {
    runtime_end(ENDING_EXIT);
    REAL(_exit)(status);
    __builtin_unreachable();
}

HOOK void _Exit(int status) {
    _exit(status);
}

HOOK void quick_exit(int status) {
    runtime_end(ENDING_EXIT);
    REAL(quick_exit)(status);
    __builtin_unreachable();
}

static int go_on(bool ended, int result) {
    if (ended)
        runtime_resume();
    return result;
}

/* The parent leaves by a call inside libc, which no hook sees. */
HOOK int daemon(int keeps_folder, int keeps_streams) {
    bool ended = runtime_end(ENDING_EXIT);
    return go_on(ended, REAL(daemon)(keeps_folder, keeps_streams));
}

/* A macro, as the room is on the caller's stack. */
#define RESTORE(environment, path)                                                                                     \
    do {                                                                                                               \
        const struct kept_environment *kept = runtime_environment();                                                   \
        if (kept && environment_is_lost(kept, path, environment))                                                      \
            (environment) = environment_restore(                                                                       \
                kept, environment, (char **)alloca(environment_room(kept, environment) * sizeof(char *)));             \
    } while (0)

static int run_program(bool searches, const char *path, char *const *argv, char *const *environment) {
    RESTORE(environment, path);
    bool ended = runtime_end(ENDING_EXEC);
    return go_on(ended, (searches ? REAL(execvpe) : REAL(execve))(path, argv, environment));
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
    RESTORE(environment, "");
    bool ended = runtime_end(ENDING_EXEC);
    return go_on(ended, REAL(fexecve)(fd, argv, environment));
}

HOOK int execveat(int folder, const char *path, char *const argv[], char *const environment[], int flags) {
    RESTORE(environment, "");
    bool ended = runtime_end(ENDING_EXEC);
    return go_on(ended, REAL(execveat)(folder, path, argv, environment, flags));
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

// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier)
