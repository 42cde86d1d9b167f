/* Goes on allocating where the kernel allows only read(), write() and exit(). */
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *volatile sink;

static void churn(int times) {
    for (int i = 0; i < times; i++)
        free(sink = malloc(1000));
}

int main(void) {
    churn(1);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0)
        return 1;
    churn(100000);
    return (int)syscall(SYS_exit, write(STDOUT_FILENO, "done\n", 5) != 5);
}
