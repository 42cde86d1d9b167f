/* The calls that end a life without running destructors, so that it is not taken for a crash; and the one that comes
 * before a filter of system calls. */
#include "lib/runtime/common/hooks_end.h"
#include "lib/runtime/sampler/config.h"
#include "lib/runtime/sampler/hooks.h"
#include "lib/runtime/sampler/life.h"
#include "lib/runtime/sampler/next.h"

#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>

static typeof(prctl) *real_prctl;

/* Ahead of time, as a child of fork() or a signal handler must not enter the loader. */
void hooks_process_resolve(void) {
    hooks_end_resolve();
    real_prctl = (typeof(prctl) *)next_find("prctl");
}

bool runtime_end(enum ending ending) {
    life_end(ending == ENDING_EXEC ? TABLE_EXECUTED : TABLE_EXITED);
    return true;
}

void runtime_resume(void) {
    life_end(TABLE_RUNNING);
}

const struct kept_environment *runtime_environment(void) {
    return &config.environment;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
HOOK int prctl(int option, ...) {
    unsigned long further[4];
    va_list args;
    va_start(args, option);
    for (size_t i = 0; i < 4; i++)
        further[i] = va_arg(args, unsigned long);
    va_end(args);
    if (option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS)
        config.confined = true;
    /* This mode allows none of the calls that a sample needs. */
    if (option == PR_SET_SECCOMP && further[0] == SECCOMP_MODE_STRICT)
        config.sample_bytes = 0;
    if (!real_prctl)
        hooks_process_resolve();
    return real_prctl(option, further[0], further[1], further[2], further[3]);
}
