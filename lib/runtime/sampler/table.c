#include "lib/runtime/sampler/table.h"

#include "lib/base/times.h"
#include "lib/runtime/sampler/pages.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Under `ulimit -v`, the room that is reserved for a table is taken from the program. */
enum { ADDRESS_SPACE_SHARE = 64 };

struct sample_table table;

/* The rest stays inaccessible, so that mlockall() does not fill it. Writing to a new page of a file on a full disk
 * would raise SIGBUS, whereas a system call that writes there first merely fails. */
bool table_make_usable(struct sample_table *growing, size_t bytes) {
    if (bytes <= growing->usable)
        return true;
    if (bytes > growing->accessible) {
        size_t wanted = MIN(page_ceiling(bytes + (bytes / 2)), growing->capacity);
        if (bytes > wanted || syscall(SYS_mprotect, growing->base, wanted, PROT_READ | PROT_WRITE) != 0)
            return false;
        growing->accessible = wanted;
    }
    for (; growing->usable < bytes; growing->usable += PAGE_BYTES) {
        uint8_t *page = growing->base + growing->usable;
        if (growing->is_shared && syscall(SYS_clock_gettime, CLOCK_MONOTONIC, page + PAGE_BYTES / 2) != 0)
            return false;
        memset(page + (PAGE_BYTES / 2), 0, sizeof(struct timespec));
    }
    return true;
}

/* A file longer than RLIMIT_FSIZE would raise SIGXFSZ. */
static bool size_file(int fd, size_t *capacity) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0)
        return false;
    *capacity = page_floor(MIN(*capacity, limit.rlim_cur));
    return ftruncate(fd, (off_t)*capacity) == 0;
}

bool table_init(struct sample_table *out, size_t capacity, int fd) {
    if (fd >= 0 && !size_file(fd, &capacity))
        return false;
    struct sample_table made = {.base = pages_map(capacity, PROT_NONE, fd),
                                .used = sizeof(struct table_header),
                                .capacity = capacity,
                                .started_monotonic_ms = time_monotonic_ms(),
                                .is_shared = fd >= 0};
    /* A fault would otherwise read megabytes of the file's hole ahead. */
    if (made.base && made.is_shared)
        madvise(made.base, capacity, MADV_RANDOM);
    if (!made.base || !table_make_usable(&made, made.used)) {
        table_deinit(&made);
        return false;
    }
    *out = made;
    return true;
}

/* A spare one's addresses stay reserved for the next child that takes it. */
void table_deinit(struct sample_table *ended) {
    if (ended->is_spare)
        syscall(SYS_mprotect, ended->base, ended->capacity, PROT_NONE);
    else
        pages_free(ended->base, ended->capacity);
    *ended = (struct sample_table){0};
}

size_t table_limit_bytes(size_t wanted) {
    struct rlimit space = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &space);
    return MIN(wanted, page_floor(space.rlim_cur / ADDRESS_SPACE_SHARE));
}

/* The reader leaves a table alone until it has its magic number. */
static bool move_into(struct sample_table shared) {
    struct sample_table private = table;
    if (!table_make_usable(&shared, table.used)) {
        table_deinit(&shared);
        return false;
    }
    memcpy(shared.base, table.base, table.used);
    shared.used = table.used;
    shared.started_monotonic_ms = table.started_monotonic_ms;
    table = shared;
    table_deinit(&private);
    atomic_thread_fence(memory_order_release);
    table_header()->magic = TABLE_MAGIC;
    return true;
}

bool table_share(int fd) {
    struct sample_table shared;
    return table_init(&shared, table.capacity, fd) && move_into(shared);
}

bool table_share_spare(void *base) {
    return move_into((struct sample_table){.base = base, .capacity = SPARE_BYTES, .is_shared = true, .is_spare = true});
}

void table_set_flag(const struct sample_table *of, enum table_flag flag) {
    __atomic_fetch_or(&((struct table_header *)of->base)->flags, flag, __ATOMIC_RELAXED);
}

uint32_t table_append(enum table_record_kind kind, const void *head, size_t head_bytes, const void *tail,
                      size_t tail_bytes) {
    struct table_record record = {kind, (uint32_t)roundup(head_bytes + tail_bytes, sizeof(uint64_t))};
    size_t content = table.used + sizeof record, end = content + record.bytes;
    if (!table_make_usable(&table, end))
        return 0;
    memcpy(table.base + table.used, &record, sizeof record);
    if (head)
        memcpy(table.base + content, head, head_bytes);
    if (tail)
        memcpy(table.base + content + head_bytes, tail, tail_bytes);
    atomic_thread_fence(memory_order_release);
    table_header()->used_bytes = table.used = end;
    return (uint32_t)content;
}

uint64_t table_stamp(void) {
    uint64_t age_ms = (uint64_t)(time_monotonic_ms() - table.started_monotonic_ms);
    table_header()->age_ms = age_ms;
    return age_ms;
}
