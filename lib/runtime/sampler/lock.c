#include "lib/runtime/sampler/lock.h"

#include "lib/base/times.h"
#include "lib/runtime/sampler/pages.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xmmintrin.h>

enum { STACK_BYTES = 256 << 10, MXCSR_DEFAULT = 0x1f80, CLOSING_MS = 1000 };

__thread bool thread_is_inside;

/* The kernel gives a child this page zeroed. */
static struct {
    pthread_mutex_t mutex;
    bool claimed;
    atomic_int callers; /* of lock_run(), now */
} *of_process;
static uint8_t *stack;
static _Alignas(64) _Atomic uint64_t version;
static bool torn;
static atomic_bool closed;

void call_on_stack(void *context, void (*work)(void *context), void *top);
__asm__(".pushsection .text\n"
        ".hidden call_on_stack\n"
        ".type call_on_stack, @function\n"
        "call_on_stack:\n"
        ".cfi_startproc\n"
        "push %rbp\n"
        ".cfi_def_cfa_offset 16\n"
        ".cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n"
        ".cfi_def_cfa_register %rbp\n"
        "mov %rdx, %rsp\n"
        "call *%rsi\n"
        "leave\n"
        ".cfi_def_cfa %rsp, 8\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size call_on_stack, . - call_on_stack\n"
        ".popsection");

bool lock_init(void) {
    stack = pages_allocate(STACK_BYTES);
    of_process = pages_allocate(PAGE_BYTES);
    if (!stack || !of_process || madvise(of_process, PAGE_BYTES, MADV_WIPEONFORK) != 0)
        return false;
    of_process->claimed = true;
    return true;
}

static void run_locked(void (*work)(void *context), void *context) {
    uint64_t all = UINT64_MAX, blocked_before;
    int saved_errno = errno, cancel_state;
    unsigned saved_mxcsr = _mm_getcsr();
    bool was_inside = thread_is_inside;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &blocked_before, sizeof all);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    _mm_setcsr(MXCSR_DEFAULT);
    thread_is_inside = true;
    pthread_mutex_lock(&of_process->mutex);
    torn |= version & 1;
    atomic_store_explicit(&version, version | 1, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);

    call_on_stack(context, work, stack + STACK_BYTES);

    atomic_store_explicit(&version, version + 1, memory_order_release);
    pthread_mutex_unlock(&of_process->mutex);
    thread_is_inside = was_inside;
    _mm_setcsr(saved_mxcsr);
    pthread_setcancelstate(cancel_state, NULL);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked_before, NULL, sizeof all);
    errno = saved_errno;
}

void lock_run(void (*work)(void *context), void *context) {
    of_process->callers++;
    if (!closed)
        run_locked(work, context);
    of_process->callers--;
}

/* Not for ever, as a signal handler may have taken a caller away. */
void lock_close(void) {
    closed = true;
    for (int64_t until_ms = time_monotonic_ms() + CLOSING_MS;
         of_process->callers > 0 && time_monotonic_ms() < until_ms;)
        _mm_pause();
}

enum lock_history lock_take_history(void) {
    if (of_process->claimed)
        return LOCK_SAME_PROCESS;
    enum lock_history history = torn ? LOCK_FORKED_WHILE_HELD : LOCK_FORKED;
    of_process->claimed = true;
    torn = false;
    return history;
}

uint64_t lock_version(void) {
    atomic_thread_fence(memory_order_acquire);
    return version;
}
