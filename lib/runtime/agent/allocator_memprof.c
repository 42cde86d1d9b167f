/* MemProf. Its dump is not safe while another thread frees, and mixes the live objects with the freed ones, so it is
 * taken in a short-lived copy of the process. The host's own table is never emptied: the copy's first dump holds the
 * totals since the start, and its second exactly the live objects. */
#include "lib/runtime/agent/allocator.h"

#include "lib/base/exit_file.h"
#include "lib/base/file.h"
#include "lib/base/times.h"
#include "lib/base/vec.h"
#include "lib/runtime/agent/large_objects.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int memprof_dump(void) __asm__("__memprof_profile_dump") WEAK_IMPORT;
void memprof_set_report_fd(intptr_t fd) __asm__("__sanitizer_set_report_fd") WEAK_IMPORT;
const char *memprof_report_path(void) __asm__("__sanitizer_get_report_path") WEAK_IMPORT;
size_t memprof_allocated_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes") WEAK_IMPORT;

enum { ATTEMPTS = 24, PATIENCE_MS = 60000, LAST_LOOK_MS = 20 };
enum { RAW_HEADER_BYTES = 48 };
static const uint64_t RAW_MAGIC = 0xff6d70726f667281;

static bool is_active(const char **advice) {
    (void)advice;
    return memprof_dump && memprof_set_report_fd;
}

/* Past the runtime's wrapper of _exit(). */
_Noreturn static void leave(int status) {
    for (;;)
        syscall(SYS_exit_group, status);
}

/* A lock that another thread held when the copy was made is never released there. The copy has one thread, so that is
 * its only reason to yield or to wait on a futex: the kernel is asked to turn both into a signal, which ends it. */
static void leave_rather_than_wait(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_yield, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, (uint32_t)FUTEX_CMD_MASK),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, FUTEX_WAKE, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sigaction action = {.sa_handler = leave};
    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGSYS);
    if (sigaction(SIGSYS, &action, NULL) == 0 && pthread_sigmask(SIG_UNBLOCK, &trap, NULL) == 0 &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(code), code});
}

/* Runs in the copy, which has only this thread, with every signal blocked. */
_Noreturn static void dump_twice(int fd, pid_t host) {
    static const char first_victim[] = "1000";
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int score = open("/proc/self/oom_score_adj", O_WRONLY);
    (void)!write(score, first_victim, strlen(first_victim));
    int pagemap = open("/proc/self/pagemap", O_RDONLY); /* while it may */
    prctl(PR_SET_DUMPABLE, 0);                          /* its crash is only a failed attempt, and worth no core file */
    leave_rather_than_wait();
    if (getppid() == host) {
        large_objects_reveal(pagemap);
        memprof_set_report_fd(fd);
        memprof_dump();
        memprof_dump();
    }
    leave(0);
}

/* Waits for the copy's end, and brings it about at the deadline. */
static void reap(pid_t copy, int64_t deadline_ms) {
    for (long look_ms = 1; waitpid(copy, NULL, WNOHANG | __WCLONE) == 0; look_ms = MIN(look_ms + 1, LAST_LOOK_MS)) {
        if (time_monotonic_ms() > deadline_ms)
            kill(copy, SIGKILL);
        nanosleep(&(struct timespec){.tv_nsec = look_ms * NS_PER_MS}, NULL);
    }
}

/* A copy that failed leaves less, or the runtime's complaint. */
static bool is_pair(struct bytes bytes) {
    size_t at = 0;
    for (int i = 0; i < 2; i++) {
        if (bytes.len - at < RAW_HEADER_BYTES || load_u64le(bytes.data + at) != RAW_MAGIC)
            return false;
        uint64_t size = load_u64le(bytes.data + at + RAW_SIZE_AT);
        if (size > bytes.len - at)
            return false;
        at += size;
    }
    return at == bytes.len;
}

static bool dump(struct region *out, struct err *err) {
    int64_t deadline_ms = time_monotonic_ms() + PATIENCE_MS;
    pid_t host = getpid();
    for (int attempt = 0; attempt < ATTEMPTS && time_monotonic_ms() < deadline_ms; attempt++) {
        SCOPED(fd_scoped) int fd = memfd_create("memprofd-dump", MFD_CLOEXEC);
        /* Not fork(): no handlers run, the host gets no SIGCHLD, and its wait() does not see this child. */
        pid_t copy = fd < 0 ? -1 : (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
        if (copy < 0)
            return err_errno(err, "cannot make a copy of the process");
        if (copy == 0)
            dump_twice(fd, host);
        reap(copy, deadline_ms);
        if (region_map(out, fd, err) && is_pair(region_bytes(out)))
            return true;
        region_deinit(out);
    }
    return err_set(err, ERR_UNAVAILABLE, "no copy of the process wrote a whole dump");
}

static struct allocator_usage usage(void) {
    return (struct allocator_usage){.allocated_bytes = memprof_allocated_bytes ? memprof_allocated_bytes() : 0};
}

static const char *exit_dump_path(void) {
    return memprof_report_path ? memprof_report_path() : "";
}

/* The runtime ignores a failed write. */
static void skip_exit_dump(void) {
    memprof_set_report_fd(INT_MAX);
}

const struct allocator allocator_memprof = {.name = "MemProf",
                                            .is_active = is_active,
                                            .dump = dump,
                                            .usage = usage,
                                            .exit_dump_path = exit_dump_path,
                                            .skip_exit_dump = skip_exit_dump,
                                            .paired = true,
                                            .dumps_in_copy = true};
