#include "lib/runtime/sampler/sandbox_calls.h"

#include "lib/base/vec.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CALL(need, name, ...) {NEED_##need, {SYS_##name, {__VA_ARGS__}}, false}
#define UNTRIED(need, name, ...) {NEED_##need, {SYS_##name, {__VA_ARGS__}}, true}

enum { READ_WRITE = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };
enum { NEW_FILE = O_CREAT | O_EXCL | O_CLOEXEC };
enum {
    NEW_THREAD = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS |
                 CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID
};

const struct needed_call sandbox_calls[] = {
    CALL(MESSAGE, write, STDERR_FILENO, ANY, ANY),
    CALL(CHILD, wait4, ANY, 0, __WALL),
    UNTRIED(CHILD, clone, CLONE_VFORK, ANY, ANY, ANY, ANY),
    UNTRIED(CHILD, clone, CLONE_VFORK | CLONE_VM, ANY, ANY, ANY, ANY),
    CALL(CHILD, mmap, 0, ANY, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1),

    CALL(COUNTING, rt_sigprocmask, SIG_SETMASK, ANY, ANY, sizeof(uint64_t)),
    CALL(COUNTING, rt_sigprocmask, NO_SUCH_SIGNAL_OPERATION, ANY, 0, sizeof(uint64_t)),
    CALL(COUNTING, futex, ANY, FUTEX_WAIT_PRIVATE, ANY),
    CALL(COUNTING, futex, ANY, FUTEX_WAKE_PRIVATE, 1),
    CALL(COUNTING, mmap, 0, ANY, READ_WRITE, ANONYMOUS, -1),
    CALL(COUNTING, mmap, 0, ANY, PROT_NONE, ANONYMOUS, -1),
    CALL(COUNTING, mprotect, ANY, ANY, READ_WRITE),
    CALL(COUNTING, mprotect, ANY, ANY, PROT_NONE),
    CALL(COUNTING, munmap, ANY, ANY),
    CALL(COUNTING, clock_gettime, CLOCK_MONOTONIC, ANY),
    CALL(COUNTING, clock_gettime, CLOCK_REALTIME, ANY),
    CALL(COUNTING, getpid, 0),

    CALL(ADVICE, madvise, ANY, ANY, MADV_NOHUGEPAGE),
    CALL(ADVICE, madvise, ANY, ANY, MADV_DONTNEED),

    CALL(START, madvise, ANY, ANY, MADV_WIPEONFORK),
    CALL(START, prlimit64, 0, RLIMIT_CORE, ANY),
    CALL(START, getppid, 0),
    CALL(START, uname, ANY),

    CALL(FILES, openat, ANY, ANY, O_RDONLY | O_CLOEXEC),
    CALL(FILES, openat, ANY, ANY, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY),
    CALL(FILES, openat, ANY, ANY, O_RDONLY | O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW),
    CALL(FILES, openat, ANY, ANY, O_PATH | O_CLOEXEC | O_DIRECTORY),
    CALL(FILES, openat, ANY, ANY, O_WRONLY | NEW_FILE),
    CALL(FILES, openat, ANY, ANY, O_RDWR | NEW_FILE),
    CALL(FILES, close, ANY),
    CALL(FILES, read, ANY, ANY, ANY),
    CALL(FILES, newfstatat, ANY, ANY, ANY, ANY),
    CALL(FILES, fstat, ANY, ANY),
    CALL(FILES, fstatfs, ANY, ANY),
    CALL(FILES, access, ANY, F_OK),
    CALL(FILES, getdents64, ANY, ANY, ANY),
    CALL(FILES, readlink, ANY, ANY, ANY),
    CALL(FILES, getcwd, ANY, ANY),
    CALL(FILES, getrandom, ANY, sizeof(uint64_t), GRND_INSECURE),
    CALL(FILES, fchmod, ANY, ANY),
    CALL(FILES, fcntl, ANY, F_OFD_SETLK, ANY),
    CALL(FILES, prlimit64, 0, RLIMIT_FSIZE, 0, ANY),
    CALL(FILES, prlimit64, 0, RLIMIT_AS, 0, ANY),
    CALL(FILES, ftruncate, ANY, ANY),
    CALL(FILES, mmap, 0, ANY, PROT_NONE, MAP_SHARED, ANY),
    CALL(FILES, madvise, ANY, ANY, MADV_RANDOM),
    CALL(FILES, unlinkat, ANY, ANY, 0),

    CALL(SOCKET, socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC),
    CALL(SOCKET, connect, ANY, ANY, ANY),
    CALL(SOCKET, sendmsg, ANY, ANY, MSG_NOSIGNAL),
    CALL(SOCKET, pread64, ANY, ANY, ANY, ANY),
    CALL(SOCKET, fcntl, ANY, F_DUPFD_CLOEXEC),
    CALL(SOCKET, mremap, ANY, ANY, ANY, MREMAP_MAYMOVE),
    CALL(SOCKET, madvise, ANY, ANY, MADV_DONTFORK),

    CALL(FOLDERS, mkdir, ANY, ANY),
    CALL(FOLDERS, mkdirat, ANY, ANY, ANY),
    CALL(FOLDERS, fchmodat, ANY, ANY, ANY),
    CALL(FOLDERS, geteuid, 0),
    CALL(FOLDERS, fchown, ANY, ANY, ANY),
    CALL(FOLDERS, fchownat, ANY, ANY, ANY, ANY),
    CALL(FOLDERS, rename, ANY, ANY),
    CALL(FOLDERS, unlinkat, ANY, ANY, AT_REMOVEDIR),
    CALL(FOLDERS, rmdir, ANY),

    /* The life of a thread, which libc signals when the program changes user. */
    CALL(TOUCH, mmap, 0, ANY, PROT_NONE, ANONYMOUS | MAP_STACK, -1),
    CALL(TOUCH, rt_sigaction, ANY, ANY, 0, sizeof(uint64_t)),
    CALL(TOUCH, set_robust_list, ANY, ANY),
    CALL(TOUCH, tgkill, ANY, ANY, ANY),
    CALL(TOUCH, futex, ANY, FUTEX_WAIT_BITSET_PRIVATE, ANY, ANY, 0, UINT32_MAX),
    CALL(TOUCH, madvise, ANY, ANY, MADV_DONTNEED),
    CALL(TOUCH, clone3, ANY, ANY),
    CALL(TOUCH, rseq, ANY, ANY, 0, ANY),
    UNTRIED(TOUCH, clone, NEW_THREAD, ANY, ANY, ANY, ANY),
    UNTRIED(TOUCH, rt_sigreturn, 0),
    UNTRIED(TOUCH, restart_syscall, 0),
    UNTRIED(TOUCH, exit, 0),
    /* Its work. */
    CALL(TOUCH, prctl, PR_SET_NAME, ANY),
    CALL(TOUCH, close_range, 0, UINT32_MAX, CLOSE_RANGE_UNSHARE),
    CALL(TOUCH, clock_gettime, CLOCK_THREAD_CPUTIME_ID, ANY),
    CALL(TOUCH, openat, ANY, ANY, O_RDONLY | O_CLOEXEC),
    CALL(TOUCH, read, ANY, ANY, ANY),
    CALL(TOUCH, close, ANY),
    CALL(TOUCH, madvise, ANY, ANY, MADV_COLD),
    CALL(TOUCH, madvise, ANY, ANY, MADV_SEQUENTIAL),
    CALL(TOUCH, madvise, ANY, ANY, MADV_RANDOM),
    CALL(TOUCH, madvise, ANY, ANY, MADV_NORMAL),
};
const size_t sandbox_call_count = COUNT_OF(sandbox_calls);
