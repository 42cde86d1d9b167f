#include "daemon/snapshots/hook.h"

#include "lib/base/times.h"
#include "lib/base/vec.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

enum { WAIT_STEP_US = 10000 };

/* The caller frees *out after a success only. */
static bool split(const char *command, wordexp_t *out, struct err *err) {
    *out = (wordexp_t){0};
    int problem = wordexp(command, out, WRDE_NOCMD | WRDE_UNDEF);
    if (problem == 0 && out->we_wordc > 0)
        return true;
    if (problem == 0 || problem == WRDE_NOSPACE)
        wordfree(out);
    if (problem == WRDE_NOSPACE)
        return err_nomem(err);
    return err_set(err, ERR_USAGE, "%s",
                   problem == 0             ? "it names no program"
                   : problem == WRDE_SYNTAX ? "a quote is not closed"
                   : problem == WRDE_BADVAL ? "it uses a variable that is not set"
                                            : "no shell runs it, so quote | & ; < > ( ) { } and `, or use a script");
}

bool hook_check(const char *command, struct err *err) {
    wordexp_t words;
    if (!split(command, &words, err))
        return false;
    wordfree(&words);
    return true;
}

/* In a process group of its own, with none of our signal settings. Returns an errno. */
static int spawn(char *const *argv, pid_t *pid) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int problem = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (problem == 0)
        problem = posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    if (problem == 0)
        problem = posix_spawnp(pid, argv[0], &files, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return problem;
}

static bool await(pid_t pid, int64_t timeout_ms, const atomic_bool *cancelled, struct err *err) {
    int64_t deadline_ms = time_monotonic_ms() + timeout_ms;
    int status;
    pid_t ended;
    while ((ended = waitpid(pid, &status, WNOHANG)) == 0 && !*cancelled && time_monotonic_ms() < deadline_ms)
        usleep(WAIT_STEP_US);
    if (ended < 0)
        return err_errno(err, "cannot wait for it");
    if (ended == 0) {
        kill(-pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
        return err_set(err, ERR_LIMIT, "it was killed at %s", *cancelled ? "stop-timeout" : "snapshot-hook-timeout");
    }
    if (WIFSIGNALED(status))
        return err_set(err, ERR_IO, "it was ended by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 || err_set(err, ERR_IO, "it exited with status %d", WEXITSTATUS(status));
}

bool hook_run(const char *command, const char *path, int64_t timeout_ms, const atomic_bool *cancelled,
              struct err *err) {
    wordexp_t split_words;
    if (!split(command, &split_words, err))
        return false;
    SCOPED(wordfree) wordexp_t words = split_words;
    SCOPED(free_scoped) char **argv = calloc(words.we_wordc + 2, sizeof *argv);
    if (!argv)
        return err_nomem(err);
    memcpy(argv, words.we_wordv, words.we_wordc * sizeof *argv);
    argv[words.we_wordc] = (char *)path;
    pid_t pid;
    errno = spawn(argv, &pid);
    return errno == 0 ? await(pid, timeout_ms, cancelled, err) : err_errno(err, "cannot run %s", argv[0]);
}
