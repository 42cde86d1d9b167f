#include "lib/runtime/agent/agent.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/syscall.h>
#include <unistd.h>

const char runtime_name[] = "memprofd-agent";

bool agent_wait(struct agent *agent, int64_t deadline_ms) {
    return time_wait(&agent->changed, &agent->lock, deadline_ms);
}

void agent_set_phase(struct agent *agent, enum agent_phase phase) {
    agent->phase = phase;
    pthread_cond_broadcast(&agent->changed);
}

void agent_isolate_descriptors(const struct agent *agent) {
    /* Before Linux 5.9 this fails, and the thread shares the host's table. */
    if (syscall(SYS_close_range, STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_UNSHARE) != 0)
        return;
    /* An allocator's complaints must not land in a socket that happens to have the number 2. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fd == STDERR_FILENO && agent->settings->verbose && fcntl(fd, F_GETFD) >= 0)
            break;
        close(fd);
        (void)open("/", O_PATH | O_CLOEXEC);
    }
}
