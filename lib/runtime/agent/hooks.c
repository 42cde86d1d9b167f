/* What the agent does when the process ends without exit(), or calls for something that needs it to have one thread. */
#include "lib/runtime/agent/host.h"
#include "lib/runtime/common/hooks_end.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>

static struct {
    typeof(unshare) *unshare;
    typeof(setns) *setns;
} next;

/* At load, because dlsym() is not safe in a signal handler or a forked child. Another library's constructor can come
 * earlier still. */
__attribute__((constructor)) static void find_next(void) {
    if (next.setns)
        return;
    hooks_end_resolve();
    next.unshare = (typeof(next.unshare))dlsym(RTLD_NEXT, "unshare");
    next.setns = (typeof(next.setns))dlsym(RTLD_NEXT, "setns");
}

/* Most children exec at once, and are not worth a report. */
bool runtime_end(enum ending ending) {
    return (ending == ENDING_EXIT || host_owes_report()) && host_end_life();
}

void runtime_resume(void) {
    host_begin_next_life();
}

const struct kept_environment *runtime_environment(void) {
    return host_parents_environment();
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names */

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

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
