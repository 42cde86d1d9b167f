/* A program with known allocations, for the allocators' profilers and the agent. Its arguments are steps:
 *
 *     keep N BYTES    allocates in keep_objects(), and never frees
 *     churn N BYTES   allocates in churn_objects(), and frees at once
 *     fill N BYTES    allocates in fill_objects(), writes to every page, and never frees
 *     spread N        allocates 1,000 bytes under each of N different stacks, and never frees
 *     drop            frees the last object that was kept
 *     hold            prints "holding" and waits for a line or the end of its input
 *     fork            the child takes the remaining steps, and the parent waits for it
 *     save            forks a child that waits for a byte of input, and goes on when that has ended
 *     daemon          the same, but the parent leaves at once
 *     orphan          the same, but the parent leaves by exit()
 *     detach          the same through daemon()
 *     quit            ends with _exit()
 *     quick           ends with quick_exit()
 *     miss            tries to exec a file that does not exist
 *     unshare         enters a new user namespace
 *     exec            starts again with the remaining steps
 *     close           closes every descriptor above 2, and opens own.txt under the numbers up to 63
 *     hide            loses the right to read its own pagemap, as a server does that gives up root
 *     load LIBRARY    calls plugin_allocate() of that library
 *     busy            until the exit, threads allocate, free, fork and load libraries
 *     leave           main() ends with pthread_exit(), and a thread takes the remaining steps
 *
 * It fails if it gets a signal or a child that it did not cause, or if one of its calls is interrupted. */
#define _GNU_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BUSY_THREADS = 4, OWN_DESCRIPTORS = 64, NOBODY = 65534, PAGE_BYTES = 4096, SPREAD_LEVELS = 16 };

static void *volatile last;
static atomic_bool stopping, expects_children;
static pthread_t threads[BUSY_THREADS];
static size_t thread_count;

static void require(bool condition, const char *what) {
    if (!condition) {
        perror(what);
        _exit(3);
    }
}

__attribute__((noinline)) static void keep_objects(long count, size_t bytes) {
    for (long i = 0; i < count; i++)
        last = malloc(bytes);
}

__attribute__((noinline)) static void churn_objects(long count, size_t bytes) {
    for (long i = 0; i < count; i++) {
        void *volatile object = malloc(bytes);
        free(object);
    }
}

__attribute__((noinline)) static void fill_objects(long count, size_t bytes) {
    for (long i = 0; i < count; i++) {
        volatile char *object = last = malloc(bytes);
        for (size_t at = 0; at < bytes; at += PAGE_BYTES)
            object[at] = 1;
    }
}

/* The bits of `path` choose between two calls at each level. */
__attribute__((noinline)) static void descend(long path, int levels) {
    if (levels == 0) {
        last = malloc(1000);
    } else if (path & 1) {
        descend(path >> 1, levels - 1);
        __asm__ volatile("nop");
    } else {
        descend(path >> 1, levels - 1);
        __asm__ volatile("nop; nop");
    }
}

static void on_signal(int number) {
    if (number != SIGCHLD || !expects_children)
        _exit(4);
}

static void wait_for(pid_t child) {
    int status;
    require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "child");
}

static void *allocate_until_stopped(void *unused) {
    for (size_t round = 0; !stopping; round++) {
        churn_objects(200, 16 << (round % 12));
        churn_objects(1, 1 << 18);
        usleep(50);
    }
    return unused;
}

static void *load_and_fork_until_stopped(void *unused) {
    for (size_t round = 0; !stopping; round++) {
        void *library = dlopen("libresolv.so.2", RTLD_NOW);
        require(library && dlclose(library) == 0, "dlopen");
        if (round % 64 == 0) {
            pid_t child = fork();
            if (child == 0)
                _exit(0);
            wait_for(child);
        }
        usleep(500);
    }
    return unused;
}

static void start_threads(void) {
    expects_children = true;
    for (; thread_count < BUSY_THREADS; thread_count++)
        require(pthread_create(&threads[thread_count], NULL,
                               thread_count ? allocate_until_stopped : load_and_fork_until_stopped, NULL) == 0,
                "pthread_create");
}

static void hold(void) {
    char byte = 0;
    require(write(STDOUT_FILENO, "holding\n", strlen("holding\n")) > 0, "write");
    for (ssize_t got = 1; got > 0 && byte != '\n';)
        require((got = read(STDIN_FILENO, &byte, 1)) >= 0, "read");
}

static void take_descriptors(void) {
    closefrom(STDERR_FILENO + 1);
    for (int fd = STDERR_FILENO + 1; fd < OWN_DESCRIPTORS; fd++)
        require(open("own.txt", O_WRONLY | O_CREAT | O_APPEND, 0600) == fd, "open");
}

static void load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    require(library, "dlopen");
    last = ((void *(*)(void))dlsym(library, "plugin_allocate"))();
}

/* Whether this process goes on. */
static bool split(bool waits) {
    expects_children = true;
    pid_t child = fork();
    if (child && !waits)
        _exit(0);
    if (child)
        wait_for(child);
    return child == 0;
}

static void *take_steps(void *steps) {
    pthread_t heir;
    for (char **step = steps; *step; step++) {
        if (strcmp(*step, "keep") == 0 || strcmp(*step, "churn") == 0) {
            (**step == 'k' ? keep_objects : churn_objects)(strtol(step[1], NULL, 10), strtoul(step[2], NULL, 10));
            step += 2;
        } else if (strcmp(*step, "fork") == 0 || strcmp(*step, "daemon") == 0) {
            if (!split(**step == 'f'))
                break;
        } else if (strcmp(*step, "save") == 0) {
            if (split(true))
                _exit(read(STDIN_FILENO, &(char){0}, 1) < 0);
        } else if (strcmp(*step, "fill") == 0) {
            fill_objects(strtol(step[1], NULL, 10), strtoul(step[2], NULL, 10));
            step += 2;
        } else if (strcmp(*step, "spread") == 0) {
            for (long path = strtol(*++step, NULL, 10); path-- > 0;)
                descend(path, SPREAD_LEVELS);
        } else if (strcmp(*step, "orphan") == 0) {
            expects_children = true;
            if (fork())
                exit(0);
        } else if (strcmp(*step, "detach") == 0) {
            require(daemon(1, 1) == 0, "daemon");
        } else if (strcmp(*step, "drop") == 0) {
            free(last);
        } else if (strcmp(*step, "quit") == 0) {
            _exit(0);
        } else if (strcmp(*step, "quick") == 0) {
            quick_exit(0);
        } else if (strcmp(*step, "miss") == 0) {
            require(execl("/nonexistent", "nonexistent", NULL) < 0 && errno == ENOENT, "miss");
        } else if (strcmp(*step, "unshare") == 0) {
            require(unshare(CLONE_NEWUSER) == 0, "unshare");
        } else if (strcmp(*step, "hold") == 0) {
            hold();
        } else if (strcmp(*step, "close") == 0) {
            take_descriptors();
        } else if (strcmp(*step, "hide") == 0) {
            require(getuid() == 0 ? setuid(NOBODY) == 0 : prctl(PR_SET_DUMPABLE, 0) == 0, "hide");
        } else if (strcmp(*step, "load") == 0) {
            load(*++step);
        } else if (strcmp(*step, "busy") == 0) {
            start_threads();
        } else if (strcmp(*step, "leave") == 0) {
            require(pthread_create(&heir, NULL, take_steps, (void *)(step + 1)) == 0, "pthread_create");
            pthread_exit(NULL);
        } else {
            require(strcmp(*step, "exec") == 0 && execv("/proc/self/exe", step) == 0, *step);
        }
    }
    stopping = true;
    for (size_t i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    require(wait(NULL) < 0 && errno == ECHILD, "an unknown child");
    printf("done\n");
    return NULL;
}

int main(int argc, char **argv) {
    (void)argc;
    static const int watched[] = {SIGCHLD, SIGPIPE, SIGALRM, SIGPROF};
    for (size_t i = 0; i < sizeof watched / sizeof *watched; i++)
        signal(watched[i], on_signal);
    take_steps((void *)(argv + 1));
    return 0;
}
