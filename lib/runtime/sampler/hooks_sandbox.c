/* The calls by which a program confines itself. What the sampler cannot do afterwards, it does or gives up before. */
#include "lib/runtime/sampler/hooks.h"
#include "lib/runtime/sampler/life.h"
#include "lib/runtime/sampler/next.h"
#include "lib/runtime/sampler/pages.h"
#include "lib/runtime/sampler/sampler.h"
#include "lib/runtime/sampler/sandbox.h"
#include "lib/runtime/sampler/touch.h"

#include <errno.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

/* The first two take any number of integers, which is the same as a fixed number on x86-64. */
HOOK long hook_syscall(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");
HOOK int hook_prctl(int option, long a, long b, long c, long d) __asm__("prctl");
HOOK int hook_chroot(const char *root) __asm__("chroot");
HOOK int hook_pivot_root(const char *root, const char *place_of_old) __asm__("pivot_root");

static struct {
    typeof(hook_syscall) *syscall;
    typeof(hook_prctl) *prctl;
    typeof(hook_chroot) *chroot;
    typeof(hook_pivot_root) *pivot_root;
} real;

void hooks_sandbox_resolve(void) {
#define RESOLVE(name) (real.name = (typeof(real.name))next_find(#name))
    RESOLVE(syscall);
    RESOLVE(prctl);
    RESOLVE(chroot);
    RESOLVE(pivot_root);
#undef RESOLVE
}

#define REAL(name) (real.name ? real.name : (hooks_sandbox_resolve(), real.name))

/* A filter may bind only the calling thread, but is taken to bind all. */
static void expect_to_lose(unsigned needs) {
    if (needs & NEED_COUNTING) {
        touch_stop();
        life_note(TABLE_STOPPED);
        life_stop();
        life_forbid(NEEDS_ALL);
        return;
    }
    if (needs & NEED_TOUCH && touch_stop())
        life_note(TABLE_TOUCH_STOPPED);
    if (needs & NEED_FILES)
        life_expect_no_files(!(needs & NEED_CHILD));
    life_forbid(needs);
}

/* Libraries pass a null pointer to ask what the kernel supports. */
static bool is_readable(const struct sock_fprog *filter) {
    return pages_are_readable((uintptr_t)filter) && filter->len && pages_are_readable((uintptr_t)filter->filter) &&
           pages_are_readable((uintptr_t)&filter->filter[filter->len - 1]);
}

static __attribute__((noinline)) void expect_seccomp(bool is_strict, long filter) {
    int saved_errno = errno;
    sampler_start();
    if (is_strict)
        expect_to_lose(NEEDS_ALL);
    else if (sandbox_allows(NEED_COUNTING) && is_readable(pointer_to((uintptr_t)filter)))
        expect_to_lose(sandbox_judge(pointer_to((uintptr_t)filter)));
    errno = saved_errno;
}

long hook_syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (number == SYS_seccomp && ((int)a == SECCOMP_SET_MODE_FILTER || ((int)a == SECCOMP_SET_MODE_STRICT && !(int)b)))
        expect_seccomp((int)a == SECCOMP_SET_MODE_STRICT, c);
    else if (number == SYS_prctl && (int)a == PR_SET_SECCOMP)
        expect_seccomp((int)b == SECCOMP_MODE_STRICT, c);
    else if (number == SYS_chroot || number == SYS_pivot_root || number == SYS_landlock_restrict_self)
        life_expect_no_files(true);
    return REAL(syscall)(number, a, b, c, d, e, f);
}

int hook_prctl(int option, long a, long b, long c, long d) {
    if (option == PR_SET_SECCOMP)
        expect_seccomp((int)a == SECCOMP_MODE_STRICT, b);
    return REAL(prctl)(option, a, b, c, d);
}

int hook_chroot(const char *root) {
    life_expect_no_files(true);
    return REAL(chroot)(root);
}

int hook_pivot_root(const char *root, const char *place_of_old) {
    life_expect_no_files(true);
    return REAL(pivot_root)(root, place_of_old);
}
