#include "lib/runtime/sampler/sandbox.h"

#include "lib/base/procfs.h"
#include "lib/runtime/common/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Few processes have these, and the kernel logs each child that a filter kills. */
enum { SELDOM_NEEDED = NEED_FOLDERS | NEED_TOUCH };

static _Atomic unsigned forbidden, untried;

enum { TRIAL_STACK_BYTES = 32 << 10 };

/* In memory that is shared with the child. */
struct trial {
    _Alignas(max_align_t) char stack[TRIAL_STACK_BYTES];
    size_t at; /* in sandbox_calls */
    unsigned needs, refused;
};

/* ENOSYS says only that libc must take an older way, if there is one. */
static bool is_refused(const struct system_call *call) {
    const long *args = call->args;
    bool has_older_way = call->number == SYS_clone3 || call->number == SYS_rseq;
    return syscall(call->number, args[0], args[1], args[2], args[3], args[4], args[5]) == -1 &&
           (errno == EPERM || errno == EACCES || errno == EAFNOSUPPORT || (errno == ENOSYS && !has_older_way));
}

/* A limit of one byte also keeps a core dump from a program that collects them through a pipe. */
static int try_in_child(void *context) {
    volatile struct trial *trial = context;
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
    for (; trial->at < sandbox_call_count; trial->at++) {
        const struct needed_call *row = &sandbox_calls[trial->at];
        if (row->need & trial->needs & ~trial->refused && !row->is_untried && is_refused(&row->call))
            trial->refused |= row->need;
    }
    return (int)syscall(SYS_exit_group, 0);
}

/* Sharing ours saves most of the time. But before Linux 5.16, a filter's kill took all who shared the victim's. */
static bool child_may_share_memory(void) {
    SCOPED(procfs_lines_deinit) struct procfs_lines lines;
    procfs_lines_init(&lines, AT_FDCWD, "/proc/sys/kernel/osrelease");
    const char *release = procfs_lines_next(&lines);
    return release && strverscmp(release, "5.16") >= 0;
}

/* The first child in a new pid namespace would take that with it when it ends. */
static bool can_have_child(void) {
    static const char link[] = "/proc/thread-self/ns/pid_for_children";
    struct stat status;
    return !(forbidden & NEED_CHILD) && (stat(link, &status) == 0 || errno != ENOENT || lstat(link, &status) != 0);
}

/* Returns those of the needs that are not met. The child signals nobody, and only __WALL makes a wait see it. If the
 * filter kills it, another goes on from there. */
static unsigned try_calls(unsigned needs) {
    volatile struct trial *trial = MAP_FAILED;
    if (can_have_child())
        trial = mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED)
        return needs & ~NEED_MESSAGE;
    trial->needs = needs | NEED_CHILD;
    int flags = CLONE_VFORK | (child_may_share_memory() ? CLONE_VM : 0);
    while (trial->at < sandbox_call_count) {
        long child = clone(try_in_child, (char *)trial + TRIAL_STACK_BYTES, flags, (void *)trial);
        if (child < 0) {
            trial->refused = needs & ~NEED_MESSAGE;
            break;
        }
        if (trial->at < sandbox_call_count)
            trial->refused |= sandbox_calls[trial->at++].need;
        while (!(trial->refused & NEED_CHILD) && syscall(SYS_wait4, child, NULL, (long)__WALL, NULL) < 0 &&
               errno == EINTR)
            ;
    }
    unsigned refused = trial->refused;
    munmap((void *)trial, sizeof *trial);
    return refused;
}

void sandbox_init(void) {
    uint64_t mode;
    if (runtime_variable(SANDBOX_VARIABLE))
        forbidden = NEEDS_ALL;
    if (!sandbox_allows(NEEDS_TO_REPORT) ||
        (procfs_read_number(AT_FDCWD, "/proc/self/status", "Seccomp:", &mode) && !mode))
        return;
    forbidden |= try_calls(NEEDS_ALL & ~SELDOM_NEEDED);
    untried = SELDOM_NEEDED;
}

bool sandbox_allows(unsigned needs) {
    unsigned doubtful = needs & untried & ~forbidden;
    if (doubtful) {
        forbidden |= try_calls(doubtful);
        untried &= ~doubtful;
    }
    return !(forbidden & needs);
}

unsigned sandbox_judge(const struct sock_fprog *filter) {
    unsigned unmet = 0;
    for (const struct needed_call *row = sandbox_calls; row < sandbox_calls + sandbox_call_count; row++)
        if (!bpf_allows(filter, &row->call))
            unmet |= row->need;
    return unmet;
}

void sandbox_forbid(unsigned needs) {
    forbidden |= needs;
}
