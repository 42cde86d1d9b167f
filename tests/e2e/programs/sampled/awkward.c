/* Does what has crashed or hung other samplers, and checks what a program could notice of one. The argument says what;
 * it prints "done" if all went well. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define SITE static __attribute__((noipa))
#define CHECK(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), abort()))
enum { MIB = 1 << 20, THREADS = 6, ROUNDS = 4000 };

static void *volatile sink;
static const char *operand;
static atomic_bool finished;

SITE void churn(void) {
    void *held[16] = {0};
    for (unsigned i = 0; i < ROUNDS; i++) {
        free(held[i % 16]);
        held[i % 16] = malloc(1000);
    }
    for (unsigned i = 0; i < 16; i++)
        free(held[i]);
}

static void map_briefly(void) {
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
}

static void *churn_once(void *unused) {
    churn();
    return unused;
}

static void *churn_on(void *unused) {
    while (!finished) {
        free(sink = malloc(MIB / 16));
        map_briefly();
    }
    return unused;
}

static void in_threads(void *(*first)(void *), void *(*others)(void *), int count) {
    pthread_t threads[THREADS];
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, i ? others : first, NULL) == 0);
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        finished = true;
    }
}

static void threads(void) {
    in_threads(churn_once, churn_once, THREADS);
}

static void expect_success(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

SITE void in_child(void) {
    sink = malloc(MIB);
    map_briefly();
}

static void *fork_often(void *unused) {
    for (int i = 0; i < 100; i++) {
        pid_t child = fork();
        if (child == 0) {
            in_child();
            _exit(0);
        }
        expect_success(child);
    }
    return unused;
}

static void forks(void) {
    in_threads(fork_often, churn_on, 3);
}

/* No handler of pthread_atfork() runs for these. */
static void raw_forks(void) {
    pid_t child = (pid_t)syscall(SYS_fork);
    if (child == 0) {
        in_child();
        exit(0);
    }
    expect_success(child);
    if ((child = vfork()) == 0) { // NOLINT
        execl("/no/such/program", "none", NULL);
        _exit(0);
    }
    expect_success(child);
}

static void on_alarm(int number) {
    (void)number;
    int saved_errno = errno;
    map_briefly();
    errno = saved_errno;
}

static void signals(void) {
    stack_t own = {.ss_sp = malloc(SIGSTKSZ), .ss_size = (size_t)SIGSTKSZ};
    sigaltstack(&own, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART | SA_ONSTACK}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (int i = 0; i < 5; i++)
        churn();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void *load_often(void *unused) {
    for (int i = 0; i < 300; i++) {
        void *library = dlopen(operand, RTLD_NOW);
        void *(*allocate)(void) = dlsym(library, "allocate");
        free(allocate());
        dlclose(library);
    }
    return unused;
}

static void loads(void) {
    in_threads(load_often, churn_on, 3);
}

SITE void on_small_stack(void) {
    sink = malloc(MIB);
}

SITE void on_damaged_stack(void) {
    sink = malloc(MIB);
}

/* One page between two that fault. */
static char *small_stack(void) {
    char *pages = mmap(NULL, 3 * 4096UL, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + 4096, 4096, PROT_READ | PROT_WRITE) == 0);
    return pages + 4096;
}

/* The second is switched by hand, so its caller's frame information leads off the end of the stack. */
SITE void stacks(void) {
    volatile char large_frame[2048] = {0};
    ucontext_t back, small;
    getcontext(&small);
    small.uc_stack = (stack_t){.ss_sp = small_stack(), .ss_size = 4096};
    small.uc_link = &back;
    makecontext(&small, on_small_stack, large_frame[0]);
    swapcontext(&back, &small);
    __asm__ volatile("mov %%rsp, %%rbx; mov %0, %%rsp; call *%1; mov %%rbx, %%rsp"
                     :
                     : "r"(small_stack() + 4096), "r"(on_damaged_stack)
                     : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
}

static int count_entries(const char *path) {
    int count = 0;
    DIR *folder = opendir(path);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void unnoticed(void) {
    sigset_t blocked;
    struct sigaction action;
    CHECK(!dlerror());
    feclearexcept(FE_ALL_EXCEPT);
    errno = EDOM;
    churn();
    map_briefly();
    CHECK(errno == EDOM && !fetestexcept(FE_ALL_EXCEPT));
    CHECK(count_entries("/proc/self/task") == 1 && count_entries("/proc/self/fd") == 4);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < 32; number++)
        CHECK(!sigismember(&blocked, number) && sigaction(number, NULL, &action) == 0 &&
              (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN));
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) < 0);
}

static void closes(void) {
    close_range(3, ~0U, 0);
    churn();
    CHECK(open("/dev/null", O_RDONLY) == 3);
}

/* Only a process with one thread may. Where namespaces are not allowed, it is refused for that reason. */
static void unshares(void) {
    CHECK(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) == 0 || errno != EINVAL);
    churn();
}

static void confined(void) {
    struct sock_filter no_files[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    void *(*allocate)(void) = dlsym(dlopen(operand, RTLD_NOW), "allocate");
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, no_files}) == 0);
    free(allocate());
    churn();
    fork_often(NULL);
}

static void leaves_main(void) {
    pthread_t thread;
    puts("done");
    pthread_create(&thread, NULL, churn_once, NULL);
    pthread_exit(NULL);
}

#define STEP(name) {#name, name}
static const struct {
    const char *name;
    void (*take)(void);
} steps[] = {STEP(threads), STEP(forks),    STEP(raw_forks), STEP(signals),   STEP(loads),      STEP(stacks),
             STEP(closes),  STEP(unshares), STEP(confined),  STEP(unnoticed), STEP(leaves_main)};

int main(int argc, char **argv) {
    operand = argv[argc - 1];
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        if (strcmp(argv[1], steps[i].name) == 0) {
            steps[i].take();
            puts("done");
        }
    return 0;
}
