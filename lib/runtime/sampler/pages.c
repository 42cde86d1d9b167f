#include "lib/runtime/sampler/pages.h"

#include "lib/runtime/sampler/sandbox.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* The kernel copies the set in before it looks at the operation, so the error tells whether it could. */
bool pages_are_readable(uintptr_t address) {
    return syscall(SYS_rt_sigprocmask, (long)NO_SUCH_SIGNAL_OPERATION, address, NULL, sizeof(uint64_t)) == -1 &&
           errno == EINVAL;
}

void pages_advise(void *pages, size_t bytes, int advice) {
    if (sandbox_allows(NEED_ADVICE))
        madvise(pages, bytes, advice);
}

void *pages_map(size_t bytes, int protection, int fd) {
    long flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    long address = syscall(SYS_mmap, NULL, bytes, (long)protection, flags, (long)fd, 0L);
    if (address == -1)
        return NULL;
    /* Most of these pages are never used, and a huge one would make them all resident. */
    if (bytes >= HUGE_PAGE_BYTES)
        pages_advise(pointer_to((uintptr_t)address), bytes, MADV_NOHUGEPAGE);
    return pointer_to((uintptr_t)address);
}

void *pages_allocate(size_t bytes) {
    return pages_map(bytes, PROT_READ | PROT_WRITE, -1);
}

void pages_free(void *pages, size_t bytes) {
    if (pages)
        syscall(SYS_munmap, pages, bytes);
}

bool pages_grow(void **at, size_t *bytes, size_t wanted) {
    if (wanted <= *bytes)
        return true;
    size_t old_bytes = *bytes, new_bytes = page_ceiling(2 * wanted);
    void *old = *at, *new = pages_allocate(new_bytes);
    if (!new)
        return false;
    if (old)
        memcpy(new, old, old_bytes);
    *at = new;
    atomic_signal_fence(memory_order_release);
    *bytes = new_bytes;
    pages_free(old, old_bytes);
    return true;
}
