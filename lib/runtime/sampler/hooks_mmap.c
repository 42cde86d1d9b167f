/* The calls that make and change mappings. A range is forgotten before the kernel frees it and recorded after the
 * kernel has given it, so another thread that gets the same addresses cannot be confused with it. An allocator's own
 * calls pass without the lock, as it may hold locks of its own and may not have started yet. */
#undef _FILE_OFFSET_BITS /* which would rename mmap() */
#include "lib/runtime/sampler/announce.h"
#include "lib/runtime/sampler/hooks.h"
#include "lib/runtime/sampler/life.h"
#include "lib/runtime/sampler/lock.h"
#include "lib/runtime/sampler/mappings.h"
#include "lib/runtime/sampler/next.h"
#include "lib/runtime/sampler/pages.h"
#include "lib/runtime/sampler/table.h"
#include "lib/runtime/sampler/unwind.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALLED_BY_PROGRAM() (resolved && !thread_is_inside && !next_is_allocator(__builtin_return_address(0)))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

static bool resolved;
static struct {
    typeof(mmap) *mmap;
    typeof(munmap) *munmap;
    typeof(mremap) *mremap;
    typeof(mprotect) *mprotect;
} real;

void hooks_mmap_resolve(void) {
    real.mmap = (typeof(mmap) *)next_find("mmap");
    real.munmap = (typeof(munmap) *)next_find("munmap");
    real.mremap = (typeof(mremap) *)next_find("mremap");
    real.mprotect = (typeof(mprotect) *)next_find("mprotect");
    resolved = true;
}

struct change {
    struct mapping mapping;
    bool is_ours;
    struct registers registers; /* of the call that makes it; none for one that keeps its stack */
};

static struct change change_of(const void *start, size_t bytes) {
    return (struct change){.mapping = {.start = (uintptr_t)start, .end = page_ceiling((uintptr_t)start + bytes)}};
}

static void record(void *context) {
    struct change *change = context;
    table_stamp();
    mappings_remove(change->mapping.start, change->mapping.end);
    if (!change->is_ours)
        return;
    if (change->registers.rip)
        change->mapping.stack = unwind_and_intern(change->registers);
    mappings_add(change->mapping);
    announce_tend();
}

/* Leaves what was at its start in *context. */
static void take_out(void *context) {
    struct change *change = context;
    struct mapping range = change->mapping;
    const struct mapping *found = mappings_find(range.start);
    if ((change->is_ours = found))
        change->mapping = (struct mapping){range.start, range.end, found->stack, found->accessible, found->shared};
    table_stamp();
    mappings_remove(range.start, range.end);
}

static void protect(void *context) {
    const struct change *change = context;
    table_stamp();
    mappings_protect(change->mapping.start, change->mapping.end, change->mapping.accessible);
}

HOOK void *mmap(void *wanted, size_t bytes, int protection, int flags, int fd, off_t offset) {
    void *start = resolved ? real.mmap(wanted, bytes, protection, flags, fd, offset)
                           : pointer_to((uintptr_t)syscall(SYS_mmap, wanted, bytes, protection, flags, fd, offset));
    if (start == MAP_FAILED || !(flags & (MAP_ANONYMOUS | MAP_FIXED)) || !CALLED_BY_PROGRAM())
        return start;
    struct change change = change_of(start, bytes);
    change.is_ours = flags & MAP_ANONYMOUS;
    change.mapping.accessible = protection != PROT_NONE;
    change.mapping.shared = flags & MAP_SHARED;
    REGISTERS_HERE(change.registers);
    life_run(record, &change);
    return start;
}

HOOK typeof(mmap) mmap64 __attribute__((alias("mmap"), nothrow, leaf));

HOOK int munmap(void *start, size_t bytes) {
    struct change change = change_of(start, bytes);
    if ((uintptr_t)start % PAGE_BYTES == 0 && mappings_exist() && CALLED_BY_PROGRAM())
        life_run(record, &change);
    return resolved ? real.munmap(start, bytes) : (int)syscall(SYS_munmap, start, bytes);
}

/* A mapping that is resized belongs to the call that resized it, as with realloc(). */
HOOK void *mremap(void *old, size_t old_bytes, size_t bytes, int flags, ...) {
    va_list args;
    va_start(args, flags);
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(args, void *) : NULL;
    va_end(args);
    if (!resolved)
        return pointer_to((uintptr_t)syscall(SYS_mremap, old, old_bytes, bytes, flags, wanted));
    if ((uintptr_t)old % PAGE_BYTES || !mappings_exist() || !CALLED_BY_PROGRAM())
        return real.mremap(old, old_bytes, bytes, flags, wanted);
    struct change before = change_of(old, old_bytes);
    life_run(take_out, &before);
    void *start = real.mremap(old, old_bytes, bytes, flags, wanted);
    if (start == MAP_FAILED || flags & MREMAP_DONTUNMAP)
        life_run(record, &before);
    if (start != MAP_FAILED) {
        before.mapping.start = (uintptr_t)start;
        before.mapping.end = page_ceiling((uintptr_t)start + bytes);
        REGISTERS_HERE(before.registers);
        life_run(record, &before);
    }
    return start;
}

HOOK int mprotect(void *start, size_t bytes, int protection) {
    int result =
        resolved ? real.mprotect(start, bytes, protection) : (int)syscall(SYS_mprotect, start, bytes, protection);
    struct change change = change_of(start, bytes);
    change.mapping.accessible = protection != PROT_NONE;
    if (result == 0 && mappings_exist() && CALLED_BY_PROGRAM())
        life_run(protect, &change);
    return result;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
