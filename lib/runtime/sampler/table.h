/* The program's side of its table (lib/base/sampler_table.h). The table is private memory until it is given a file.
 * Offsets and sizes are never read back from it, so nobody who writes there can make the program crash.
 * Thread: under the sampler's lock. */
#pragma once

#include "lib/base/sampler_table.h"

#include <stdbool.h>
#include <stddef.h>

/* A zeroed one is none. */
struct sample_table {
    uint8_t *base;
    size_t used, usable, accessible, capacity;
    int64_t started_monotonic_ms;
    bool is_shared, is_spare;
};

/* That of this process. */
extern struct sample_table table;

/* Makes an empty table, in the file unless `fd` is -1. The mapping keeps the file open without a descriptor. */
bool table_init(struct sample_table *out, size_t capacity, int fd);
void table_deinit(struct sample_table *ended);
/* As much of that capacity as the limit on address space leaves room for. */
size_t table_limit_bytes(size_t wanted);
/* Makes sure that so many bytes from its start can be written. */
bool table_make_usable(struct sample_table *growing, size_t bytes);
/* Moves the process's table into the file, or into a place for a spare one. */
bool table_share(int fd);
bool table_share_spare(void *base);
/* Also for the table of the parent, which may set another at the same moment. */
void table_set_flag(const struct sample_table *of, enum table_flag flag);

/* Appends a record with the content `head` and then `tail`; if `head` is NULL, zeros. Returns the content's offset, or
 * 0 if the table is full. */
uint32_t table_append(enum table_record_kind kind, const void *head, size_t head_bytes, const void *tail,
                      size_t tail_bytes);
/* Reads the clock, and notes in the header that the table changes now. */
uint64_t table_stamp(void);

static inline void *table_at(uint32_t offset) {
    return table.base + offset;
}

static inline struct table_header *table_header(void) {
    return table_at(0);
}
