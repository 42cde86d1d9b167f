#include "lib/runtime/agent/exit_wait.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

static const struct {
    const char *name;
    int64_t ms;
} limits[LIMIT_COUNT] = {
    [LIMIT_READING] = {"reading", 250}, [LIMIT_ANSWER] = {"answer", 500}, [LIMIT_CHILD] = {"child", 100}};

/* A limit grows by a tenth of the process's age. Once it has run out, it shrinks for twenty times its length. */
enum { AGE_PARTS = 10, SPARED_TIMES = 20, SPARED_LIMIT_MS = 2 };

static struct short_text mark_path(const struct agent *agent, enum exit_limit limit) {
    struct short_text path;
    struct stat socket = {0};
    /* A daemon that has restarted has a new socket. */
    (void)stat(runtime_socket(agent->settings), &socket);
    snprintf(path.s, sizeof path.s, "/dev/shm/memprofd-%u-%" PRIx64 "-%s", geteuid(),
             (uint64_t)socket.st_ino ^ (uint64_t)socket.st_mtim.tv_nsec << 32, limits[limit].name);
    return path;
}

static bool is_marked(const struct agent *agent, enum exit_limit limit) {
    struct short_text path = mark_path(agent, limit);
    struct stat mark;
    if (lstat(path.s, &mark) != 0 || mark.st_uid != geteuid())
        return false;
    if (llabs(time_now_ms() - time_of_timespec(mark.st_mtim)) < SPARED_TIMES * limits[limit].ms)
        return true;
    unlink(path.s);
    return false;
}

static void begin(struct exit_wait *wait, const struct agent *agent) {
    wait->start_ms = time_monotonic_ms();
    int64_t extra_ms = (wait->start_ms - agent->born_ms) / AGE_PARTS;
    for (enum exit_limit limit = 0; limit < LIMIT_COUNT; limit++)
        wait->limits_ms[limit] = is_marked(agent, limit) ? SPARED_LIMIT_MS : limits[limit].ms + extra_ms;
}

int64_t exit_wait_left_ms(struct exit_wait *wait, const struct agent *agent, const struct link *link) {
    if (!wait->start_ms)
        begin(wait, agent);
    int64_t now_ms = time_monotonic_ms(), left_ms = MAX(0, wait->start_ms + agent->settings->exit_timeout_ms - now_ms);
    if (agent->settings->exit_timeout_is_stated)
        return left_ms;
    const bool applies[LIMIT_COUNT] = {
        [LIMIT_READING] = link_is_unread(link), [LIMIT_ANSWER] = !agent->is_complete, [LIMIT_CHILD] = agent->is_child};
    for (enum exit_limit limit = 0; limit < LIMIT_COUNT; limit++) {
        if (!applies[limit])
            continue;
        int64_t since_ms = limit == LIMIT_READING ? link->moved_ms : wait->start_ms;
        left_ms = MIN(left_ms, MAX(0, since_ms + wait->limits_ms[limit] - now_ms));
        if (left_ms == 0) {
            if (wait->limits_ms[limit] != SPARED_LIMIT_MS)
                (void)mknod(mark_path(agent, limit).s, S_IFREG, 0);
            break;
        }
    }
    return left_ms;
}
