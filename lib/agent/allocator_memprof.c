/* MemProf. Its dump is not safe while another thread frees, and mixes the live objects with the freed ones, so it is
 * taken in a short-lived copy of the process. The host's own table is never emptied: the copy's first dump holds the
 * totals since the start, and its second exactly the live objects. */
#include "lib/agent/allocator.h"

#include "lib/base/file.h"
#include "lib/base/times.h"
#include "lib/decode/raw_memprof.h"

#include <errno.h>
#include <fcntl.h>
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

enum { ATTEMPTS = 12, FIRST_CPU_LIMIT_MS = 2000, LAST_CPU_LIMIT_MS = 128000, NS_PER_MS = 1000000 };
enum { FIRST_LOOK_MS = 1, LAST_LOOK_MS = 20, ASLEEP_LIMIT_MS = 20, RAW_SIZE_AT = 16 };

static bool is_active(const char **advice) {
    (void)advice;
    return memprof_dump && memprof_set_report_fd;
}

/* Runs in the copy, which has only this thread, with every signal blocked. */
_Noreturn static void dump_twice(int fd, pid_t host) {
    static const char first_victim[] = "1000";
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int score = open("/proc/self/oom_score_adj", O_WRONLY);
    (void)!write(score, first_victim, strlen(first_victim));
    prctl(PR_SET_DUMPABLE, 0); /* its crash is only a failed attempt, and worth no core file */
    if (getppid() == host) {
        memprof_set_report_fd(fd);
        memprof_dump();
        memprof_dump();
    }
    for (;;)
        syscall(SYS_exit_group, 0);
}

static bool is_asleep(pid_t copy) {
    char text[PATH_MAX];
    snprintf(text, sizeof text, "/proc/%d/stat", copy);
    SCOPED(fd_scoped) int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[MAX(len, 0)] = '\0';
    const char *name_end = strrchr(text, ')');
    return name_end && strncmp(name_end, ") S", strlen(") S")) == 0;
}

static int64_t cpu_ms(pid_t copy) {
    clockid_t clock;
    struct timespec used = {0};
    if (clock_getcpuclockid(copy, &clock) == 0)
        clock_gettime(clock, &used);
    return (used.tv_sec * SECOND_MS) + (used.tv_nsec / NS_PER_MS);
}

/* Waits for the copy's end, and brings it about if it hangs on a lock that another thread held when it was made. It
 * then sleeps, which it otherwise never does, or it spins. Neither test is upset by a busy machine. A copy that runs
 * out of time may only have had much to write, so the next gets twice as long. */
static void reap(pid_t copy, int64_t *cpu_limit_ms) {
    int64_t asleep_ms = 0;
    for (int64_t look_ms = FIRST_LOOK_MS; waitpid(copy, NULL, WNOHANG | __WCLONE) == 0;
         look_ms = MIN(look_ms + 1, LAST_LOOK_MS)) {
        asleep_ms = is_asleep(copy) ? asleep_ms + look_ms : 0;
        bool spins = cpu_ms(copy) > *cpu_limit_ms;
        if (spins || asleep_ms > ASLEEP_LIMIT_MS) {
            kill(copy, SIGKILL);
            (void)TEMP_FAILURE_RETRY(waitpid(copy, NULL, __WCLONE));
            *cpu_limit_ms = MIN(*cpu_limit_ms << spins, LAST_CPU_LIMIT_MS);
            return;
        }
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
    int64_t cpu_limit_ms = FIRST_CPU_LIMIT_MS;
    pid_t host = getpid();
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        SCOPED(fd_scoped) int fd = memfd_create("memprofd-dump", MFD_CLOEXEC);
        /* Not fork(): no handlers run, the host gets no SIGCHLD, and its wait() does not see this child. */
        pid_t copy = fd < 0 ? -1 : (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
        if (copy < 0)
            return err_errno(err, "cannot make a copy of the process");
        if (copy == 0)
            dump_twice(fd, host);
        reap(copy, &cpu_limit_ms);
        if (region_map(out, fd, err) && is_pair(region_bytes(out)))
            return true;
        region_deinit(out);
    }
    return err_set(err, ERR_UNAVAILABLE, "none of %d copies of the process wrote a clean dump", ATTEMPTS);
}

/* The runtime ignores a failed write. */
static void skip_exit_dump(void) {
    memprof_set_report_fd(INT_MAX);
}

const struct allocator allocator_memprof = {
    .name = "MemProf", .is_active = is_active, .dump = dump, .skip_exit_dump = skip_exit_dump, .paired = true};
