#include "lib/symbols/child.h"

#include "lib/base/file.h"
#include "lib/base/installed.h"
#include "lib/base/times.h"
#include "lib/base/vec.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_BYTES = 1 << 20, CANCEL_CHECK_MS = 50, STATUS_NOT_LOADED = 127 };

static bool spawn(const char *const *argv, int input, int output, pid_t *pid, struct err *err) {
    char path[PATH_MAX];
    if (!installed_find_program(argv[0], path, err))
        return false;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int failure;
    if (!(failure = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO)) &&
        !(failure = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)) &&
        !(failure = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1)))
        failure = posix_spawn(pid, path, &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure == ENOMEM)
        return err_nomem(err);
    return !failure || err_set(err, failure == EAGAIN ? ERR_UNAVAILABLE : ERR_IO, "cannot run %s: %s", path,
                               strerrordesc_np(failure));
}

static bool out_of_memory(const struct child *child, struct err *err) {
    return err_set(err, ERR_LIMIT, "%s needs more than %s of memory (symbolizer-memory)", child->argv[0],
                   text_of_bytes((double)child->max_output_bytes).s);
}

static bool read_output(const struct child *child, int fd, struct buf *output, struct err *err) {
    int64_t deadline_ms = time_monotonic_ms() + child->timeout_ms;
    for (;;) {
        int64_t left_ms = deadline_ms - time_monotonic_ms();
        if (child->cancelled && atomic_load(child->cancelled))
            return err_set(err, ERR_CANCELLED, "symbolizing was cancelled");
        if (left_ms <= 0)
            return err_set(err, ERR_LIMIT, "%s took longer than %s (symbolizer-timeout)", child->argv[0],
                           text_of_duration((double)child->timeout_ms).s);
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
                 left_ms < CANCEL_CHECK_MS ? (int)left_ms : CANCEL_CHECK_MS) <= 0)
            continue;
        uint8_t *room = buf_room(output, READ_BYTES);
        if (!room)
            return err_nomem(err);
        ssize_t got = read(fd, room, READ_BYTES);
        if (got <= 0)
            return got == 0 || err_errno(err, "cannot read from %s", child->argv[0]);
        output->len += (size_t)got;
        if (output->len > child->max_output_bytes)
            return out_of_memory(child, err);
    }
}

static bool explain_signal(const struct child *child, int signal, struct err *err) {
    const char *name = child->argv[0];
    if (signal == SIGKILL) /* most likely the kernel's answer to a lack of memory */
        return err_set(err, ERR_LIMIT, "%s was killed; the system may have less memory than symbolizer-memory", name);
    if (signal == SIGTERM || signal == SIGINT || signal == SIGHUP)
        return err_set(err, ERR_UNAVAILABLE, "%s was stopped", name);
    if (signal == SIGSYS)
        return err_set(err, ERR_IO, "%s was stopped by a system-call filter", name);
    return err_set(err, ERR_MALFORMED, "%s crashed with signal %d", name, signal);
}

static bool explain_status(const struct child *child, int status, const struct buf *output, struct err *err) {
    if (WIFSIGNALED(status))
        return explain_signal(child, WTERMSIG(status), err);
    int code = WEXITSTATUS(status), cause = code - CHILD_STATUS_BASE;
    if (code == 0)
        return true;
    if (cause == ERR_NOMEM)
        return out_of_memory(child, err);
    if (cause >= ERR_TRUNCATED && cause <= ERR_CANCELLED)
        return err_set(err, (enum err_cause)cause, "%.*s", (int)(output->len % sizeof err->msg), output->data);
    return err_set(err, code == STATUS_NOT_LOADED ? ERR_IO : ERR_MALFORMED, "%s ended with status %d", child->argv[0],
                   code);
}

bool child_run(const struct child *child, struct buf *output, struct err *err) {
    SCOPED(fd_scoped) int input = -1;
    int pipe_ends[2];
    if (!file_in_memory(child->input, &input, err))
        return false;
    if (pipe2(pipe_ends, O_CLOEXEC) != 0)
        return err_errno(err, "cannot make a pipe for %s", child->argv[0]);
    SCOPED(fd_scoped) int from_child = pipe_ends[0];
    fcntl(from_child, F_SETPIPE_SZ, READ_BYTES); /* a reply can be many megabytes; a small pipe is only slower */
    pid_t pid;
    bool started = spawn(child->argv, input, pipe_ends[1], &pid, err);
    close(pipe_ends[1]);
    if (!started)
        return false;
    bool ended = read_output(child, from_child, output, err);
    if (!ended)
        kill(pid, SIGKILL);
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return ended && err_errno(err, "cannot wait for %s", child->argv[0]);
    return ended && explain_status(child, status, output, err);
}

void child_begin(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* A service manager signals the whole group, while the parent still finishes the work that it has in flight. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
}

void child_fail(const struct err *err) {
    dprintf(STDOUT_FILENO, "%s", err->msg);
    _exit(CHILD_STATUS_BASE + (int)err->cause);
}
