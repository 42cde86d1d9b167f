/* Bytes in pages of their own. Our code never calls malloc, because the host's heap is what it measures. A forked
 * child does not inherit the pages. A zeroed region is empty and ready. */
#pragma once

#include "lib/base/cursor.h"

struct region {
    uint8_t *data;
    size_t len, cap;
};

void region_deinit(struct region *region);
/* Room for `extra` bytes at data + len, which the caller fills and adds to len; NULL when memory is short. */
uint8_t *region_room(struct region *region, size_t extra);
bool region_append(struct region *region, const void *data, size_t len, struct err *err);
/* Appends a file's bytes from `offset` to its end, or `limit` of them. */
bool region_read(struct region *region, int fd, uint64_t offset, size_t limit, struct err *err);
/* Makes an empty region show a file that nobody will change. It cannot grow. */
bool region_map(struct region *region, int fd, struct err *err);

static inline struct bytes region_bytes(const struct region *region) {
    return (struct bytes){region->data, region->len};
}
