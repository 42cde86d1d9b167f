/* Takes the steps that its arguments name, in order. It allocates 1 MiB in before() and 2 MiB in after(), and each
 * forked child 4 MiB in in_child().
 *
 *     prctl=FILE seccomp=FILE    install the filter in that file, by that call; the second for all threads
 *     strict  chroot=FOLDER      confine it in these ways
 *     before  after  churn       allocate
 *     threads                    start threads that allocate until the end
 *     forks=N                    fork so many children, one after the other
 *     daemonizes                 go on in a child
 *     waits                      say so, and wait for a line
 *     exec PROGRAM ARG...
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE static __attribute__((noipa))
#define CHECK(condition) ((condition) ? (void)0 : _exit(__LINE__))
enum { MIB = 1 << 20 };

static void *volatile sink;

SITE void before(void) {
    sink = malloc(MIB);
}

SITE void after(void) {
    sink = malloc(2 * MIB);
}

SITE void in_child(void) {
    sink = malloc(4 * MIB);
}

/* After its first round, malloc() itself makes no system call for this. */
static void *churn(void *rounds) {
    for (size_t i = 0; i < (size_t)rounds; i++)
        free(sink = malloc(1000));
    return NULL;
}

static pthread_barrier_t warm;

static void *churn_for_ever(void *unused) {
    churn((void *)1);
    pthread_barrier_wait(&warm);
    churn((void *)-1);
    return unused;
}

static void install(const char *path, int by_prctl) {
    static struct sock_filter code[BPF_MAXINSNS];
    struct sock_fprog filter = {(unsigned short)(read(open(path, O_RDONLY), code, sizeof code) / 8), code};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (void *)8) != 0);
    CHECK((by_prctl ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
                    : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter)) == 0);
}

static void fork_children(int count) {
    for (int status; count-- > 0;) {
        if (fork() == 0) {
            in_child();
            _exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
}

static void take(const char *step, const char *value) {
    pthread_t thread;
    char line[16];
#define IS(name) (strncmp(step, name, strlen(name)) == 0)
    if (IS("prctl") || IS("seccomp"))
        install(value, IS("prctl"));
    else if (IS("chroot"))
        CHECK(chroot(value) == 0 && chdir("/") == 0);
    else if (IS("forks"))
        fork_children(atoi(value));
    else if (IS("before"))
        before();
    else if (IS("after"))
        after();
    else if (IS("churn"))
        churn((void *)5000);
    else if (IS("daemonizes") && fork() != 0)
        _exit(0);
    else if (IS("waits"))
        CHECK(write(STDOUT_FILENO, "holding\n", 8) == 8 && read(STDIN_FILENO, line, sizeof line) >= 0);
    if (IS("threads")) {
        pthread_barrier_init(&warm, NULL, 3);
        for (int i = 0; i < 2; i++)
            CHECK(pthread_create(&thread, NULL, churn_for_ever, NULL) == 0);
        pthread_barrier_wait(&warm);
    }
    if (IS("strict")) {
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
        churn((void *)5000);
        syscall(SYS_exit, write(STDOUT_FILENO, "done\n", 5) != 5);
    }
}

int main(int argc, char **argv) {
    churn((void *)1);
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "exec") == 0)
            CHECK(execv(argv[i + 1], &argv[i + 1]) == 0);
        take(argv[i], strchrnul(argv[i], '=') + 1);
    }
    return write(STDOUT_FILENO, "done\n", 5) != 5;
}
