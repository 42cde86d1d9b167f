#include "lib/runtime/common/region.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STEP_BYTES = 64 * 1024 };

void region_deinit(struct region *region) {
    if (region->data)
        munmap(region->data, region->cap);
    *region = (struct region){0};
}

static bool adopt(struct region *region, void *pages, size_t cap) {
    if (pages == MAP_FAILED)
        return false;
    madvise(pages, cap, MADV_DONTFORK);
    region->data = pages;
    region->cap = cap;
    return true;
}

uint8_t *region_room(struct region *region, size_t extra) {
    if (!region->data || region->cap - region->len < extra) {
        size_t cap = (2 * region->len) + extra + STEP_BYTES;
        void *pages = region->data ? mremap(region->data, region->cap, cap, MREMAP_MAYMOVE)
                                   : mmap(NULL, cap, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (!adopt(region, pages, cap))
            return NULL;
    }
    return region->data + region->len;
}

bool region_append(struct region *region, const void *data, size_t len, struct err *err) {
    uint8_t *room = region_room(region, len);
    if (!room)
        return err_nomem(err);
    memcpy(room, data, len);
    region->len += len;
    return true;
}

bool region_read(struct region *region, int fd, uint64_t offset, size_t limit, struct err *err) {
    for (size_t done = 0; done < limit;) {
        size_t step = MIN(limit - done, STEP_BYTES);
        uint8_t *room = region_room(region, step);
        if (!room)
            return err_nomem(err);
        ssize_t got = pread(fd, room, step, (off_t)(offset + done));
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return err_errno(err, "cannot read a file");
        done += (size_t)MAX(got, 0);
        region->len += (size_t)MAX(got, 0);
    }
    return true;
}

bool region_map(struct region *region, int fd, struct err *err) {
    struct stat status;
    if (fstat(fd, &status) != 0 ||
        !adopt(region, mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0), (size_t)status.st_size))
        return err_errno(err, "cannot map the dump");
    region->len = region->cap;
    return true;
}
