#include "lib/runtime/agent/agent.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/syscall.h>
#include <unistd.h>

const char runtime_name[] = "memprofd-agent";

bool agent_wait(struct agent *agent, int64_t deadline_ms) {
    return time_wait(&agent->changed, &agent->lock, deadline_ms);
}

void agent_advance(struct agent *agent, enum agent_phase phase) {
    if (phase > agent->phase)
        agent->phase = phase;
    pthread_cond_broadcast(&agent->changed);
}

bool agent_isolate_descriptors(const struct agent *agent) {
    if (syscall(SYS_close_range, STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_UNSHARE) != 0)
        return false;
    /* An allocator's complaints must not land in a socket that happens to have the number 2. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fd == STDERR_FILENO && agent->settings->verbose && fcntl(fd, F_GETFD) >= 0)
            break;
        close(fd);
        (void)open("/", O_PATH | O_CLOEXEC);
    }
    return true;
}

/* The descriptor is only borrowed, as holding it would keep a pipe open that the host has closed. */
void agent_complain(const struct agent *agent, const char *text) {
    SCOPED(fd_scoped) int host = (int)syscall(SYS_pidfd_open, getpid(), 0);
    SCOPED(fd_scoped) int theirs = (int)syscall(SYS_pidfd_getfd, host, STDERR_FILENO, 0);
    struct stat status;
    /* The number may have gone to anything since, but a file that is open for appending is a log. */
    if (fstat(theirs, &status) == 0 &&
        (file_is_same(&status, &agent->standard_error) || fcntl(theirs, F_GETFL) & O_APPEND))
        runtime_say_to(theirs, "%s", text);
}
