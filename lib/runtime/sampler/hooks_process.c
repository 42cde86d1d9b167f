/* The calls that end a life without running destructors, so that it is not taken for a crash; and the one that comes
 * before a filter of system calls. */
#include "lib/runtime/sampler/config.h"
#include "lib/runtime/sampler/hooks.h"
#include "lib/runtime/sampler/life.h"
#include "lib/runtime/sampler/next.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier)

#define EACH_CALL(ROW)                                                                                                 \
    ROW(_exit) ROW(quick_exit) ROW(daemon) ROW(execve) ROW(execvpe) ROW(fexecve) ROW(execveat) ROW(prctl)

#define ROW(name) typeof(name) *real_##name;
static struct {
    EACH_CALL(ROW)
} calls;
#undef ROW

/* Ahead of time, as a child of fork() or a signal handler must not enter the loader. */
void hooks_process_resolve(void){
#define ROW(name) calls.real_##name = (typeof(name) *)next_find(#name);
    EACH_CALL(ROW)
#undef ROW
}

#define REAL(name) (calls.real_##name ? calls.real_##name : (hooks_process_resolve(), calls.real_##name))

HOOK void _exit(int status) {
    life_end(TABLE_EXITED);
    REAL(_exit)(status);
    __builtin_unreachable();
}

HOOK void _Exit(int status) {
    _exit(status);
}

HOOK void quick_exit(int status) {
    life_end(TABLE_EXITED);
    REAL(quick_exit)(status);
    __builtin_unreachable();
}

static int goes_on(int result) {
    life_end(TABLE_RUNNING);
    return result;
}

/* The parent ends inside libc. */
HOOK int daemon(int keep_folder, int keep_streams) {
    life_end(TABLE_EXITED);
    return goes_on(REAL(daemon)(keep_folder, keep_streams));
}

HOOK int execve(const char *path, char *const argv[], char *const environment[]) {
    const struct kept_environment *kept = &config.environment;
    if (environment_is_lost(kept, path, environment))
        environment = environment_restore(kept, environment,
                                          __builtin_alloca(environment_room(kept, environment) * sizeof *environment));
    life_end(TABLE_EXECUTED);
    return goes_on(REAL(execve)(path, argv, environment));
}

HOOK int execvpe(const char *name, char *const argv[], char *const environment[]) {
    life_end(TABLE_EXECUTED);
    return goes_on(REAL(execvpe)(name, argv, environment));
}

HOOK int fexecve(int fd, char *const argv[], char *const environment[]) {
    life_end(TABLE_EXECUTED);
    return goes_on(REAL(fexecve)(fd, argv, environment));
}

HOOK int execveat(int folder, const char *path, char *const argv[], char *const environment[], int flags) {
    life_end(TABLE_EXECUTED);
    return goes_on(REAL(execveat)(folder, path, argv, environment, flags));
}

HOOK int execv(const char *path, char *const argv[]) {
    return execve(path, argv, environ);
}

HOOK int execvp(const char *name, char *const argv[]) {
    return execvpe(name, argv, environ);
}

static int execute_list(typeof(execve) *execute, const char *path, const char *first, va_list rest,
                        bool has_environment) {
    va_list counted;
    size_t count = 1;
    va_copy(counted, rest);
    for (const char *argument = first; argument; count++)
        argument = va_arg(counted, const char *);
    va_end(counted);
    char **argv = __builtin_alloca(count * sizeof *argv);
    argv[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        argv[i] = va_arg(rest, char *);
    return execute(path, argv, has_environment ? va_arg(rest, char **) : environ);
}

#define LIST_CALL(name, execute, has_environment)                                                                      \
    HOOK int name(const char *path, const char *first, ...) {                                                          \
        va_list rest;                                                                                                  \
        va_start(rest, first);                                                                                         \
        int result = execute_list(execute, path, first, rest, has_environment);                                        \
        va_end(rest);                                                                                                  \
        return result;                                                                                                 \
    }
LIST_CALL(execl, execve, false)
LIST_CALL(execle, execve, true)
LIST_CALL(execlp, execvpe, false)

HOOK int prctl(int option, ...) {
    unsigned long further[4];
    va_list args;
    va_start(args, option);
    for (size_t i = 0; i < 4; i++)
        further[i] = va_arg(args, unsigned long);
    va_end(args);
    if (option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS)
        config.confined = true;
    return REAL(prctl)(option, further[0], further[1], further[2], further[3]);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier)
