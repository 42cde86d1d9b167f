/* The profilers that the agent can find in its host. Each is reached through weak symbols, which are NULL when it is
 * absent; dlsym() would allocate a message for every miss. */
#pragma once

#include "lib/runtime/common/region.h"

/* By the allocator's own count. 0 is unknown. */
struct allocator_usage {
    uint64_t allocated_bytes; /* in objects that the program holds */
    uint64_t held_bytes;      /* all that it has not given back to the kernel */
};

struct allocator {
    const char *name;
    /* Whether it is there and profiling. *advice says what to set if it is there, but records nothing. */
    bool (*is_active)(const char **advice);
    /* Fills the empty *out, which the caller ends even after a failure. Called from one thread. */
    bool (*dump)(struct region *out, struct err *err);
    struct allocator_usage (*usage)(void);
    /* Both are NULL, or for use at exit. The first creates the file that the allocator is about to write, and gives its
     * path, or "". The second keeps the allocator from writing it. */
    const char *(*exit_dump_path)(void);
    void (*skip_exit_dump)(void);
    bool paired;        /* a dump is MemProf's totals, then its live objects */
    bool dumps_in_copy; /* else it holds its locks in the host, where a child forked meanwhile would hang in malloc */
    bool uses_descriptors; /* that it keeps open in the host's table, so it must be called with that table */
};

extern const struct allocator allocator_memprof, allocator_jemalloc, allocator_gperftools;

#define WEAK_IMPORT __attribute__((weak, visibility("default")))
