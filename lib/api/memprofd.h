/* libmemprofd: reads, merges and writes heap profiles, without a daemon.
 *
 * A call that can fail returns false and fills *error, which may be NULL. The library never prints or exits.
 * Thread: a profile belongs to one thread at a time, except that calls which take it as const may run at once. */
#ifndef MEMPROFD_H
#define MEMPROFD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MEMPROFD_API __attribute__((visibility("default")))

/* Later releases may add causes. */
enum memprofd_cause {
    MEMPROFD_TRUNCATED = 1,   /* the input ends too early */
    MEMPROFD_MALFORMED = 2,   /* the input contradicts its format */
    MEMPROFD_UNSUPPORTED = 3, /* valid input that cannot be used, or lacks what was asked for */
    MEMPROFD_LIMIT = 4,
    MEMPROFD_USAGE = 5, /* a wrong format, metric or option */
    MEMPROFD_NOT_FOUND = 6,
    MEMPROFD_DENIED = 7,
    MEMPROFD_UNAVAILABLE = 8, /* a passing condition, such as a full disk */
    MEMPROFD_NO_MEMORY = 9,
    MEMPROFD_IO = 10
};

#define MEMPROFD_NO_OFFSET UINT64_MAX

struct memprofd_error {
    enum memprofd_cause cause;
    uint64_t offset;    /* where the bad field starts in the input, or MEMPROFD_NO_OFFSET */
    char message[1024]; /* may hold text from the input, so escape it for a terminal */
};

/* The sum of any number of dumps, and the binaries that name its frames. As in the daemon, a repeat counts once, the
 * counters of one process are differenced, and in-use values add over processes but never over time. */
struct memprofd_profile;

/* Such as "0.2.0". */
MEMPROFD_API const char *memprofd_version(void);

/* An empty profile, or NULL when memory is short. */
MEMPROFD_API struct memprofd_profile *memprofd_create(void);
/* Accepts NULL. */
MEMPROFD_API void memprofd_destroy(struct memprofd_profile *profile);

/* Gets a sentence on what a call left out or could not name, on the thread of that call. */
typedef void memprofd_warning_fn(void *context, const char *message);
MEMPROFD_API void memprofd_on_warning(struct memprofd_profile *profile, memprofd_warning_fn *warn, void *context);

/* The "--cold-lifetime" with which the profile will be written for clang, if that is not 200 seconds. It tells short
 * runs from long ones as they are read, so it must come before the first dump. */
MEMPROFD_API bool memprofd_set_cold_lifetime(struct memprofd_profile *profile, uint32_t seconds,
                                             struct memprofd_error *error);

/* These four add to the profile. A failure leaves it unchanged, except that after MEMPROFD_NO_MEMORY it is only good
 * for destroying. */

/* Every dump of a file, in any format that `memprofctl push` takes. The format is found from the content. */
MEMPROFD_API bool memprofd_read_file(struct memprofd_profile *profile, const char *path, struct memprofd_error *error);
MEMPROFD_API bool memprofd_read(struct memprofd_profile *profile, const void *data, size_t size,
                                struct memprofd_error *error);
/* A profiled program or library, or its debug file. It must stay in place until the profile is last used. */
MEMPROFD_API bool memprofd_add_binary(struct memprofd_profile *profile, const char *path, struct memprofd_error *error);
/* The dumps and the binaries of another profile. */
MEMPROFD_API bool memprofd_merge(struct memprofd_profile *profile, const struct memprofd_profile *from,
                                 struct memprofd_error *error);

/* `metric` is "alloc_bytes", "alloc_objects", "inuse_bytes", "inuse_objects" or "accesses". */
MEMPROFD_API bool memprofd_total(const struct memprofd_profile *profile, const char *metric, uint64_t *total,
                                 struct memprofd_error *error);

struct memprofd_frame {
    const char *function; /* demangled; "module+0xoffset" without symbols */
    const char *file;     /* "" if unknown */
    const char *module;   /* "" if unknown */
    uint32_t line;        /* 0 if unknown */
    bool inlined;         /* into the next frame */
};

/* The frames are leaf first, and valid during the call. Returning false ends the walk, which is no failure. */
typedef bool memprofd_stack_fn(void *context, const struct memprofd_frame *frames, size_t depth, uint64_t value);
/* Visits, in no set order, each stack whose `metric` is not 0. Two stacks can have equal frames. */
MEMPROFD_API bool memprofd_each_stack(const struct memprofd_profile *profile, const char *metric,
                                      memprofd_stack_fn *visit, void *context, struct memprofd_error *error);

/* `format` is "memprof", "pprof", "folded", "yaml", "compact" or "html". `options` is NULL, or a list that ends with
 * NULL of the format's options as `memprofctl merge` takes them, such as "--metric=alloc_objects". */

/* Replaces the file once the new one is whole and synced. A failure leaves the old one. */
MEMPROFD_API bool memprofd_write_file(const struct memprofd_profile *profile, const char *format,
                                      const char *const *options, const char *path, struct memprofd_error *error);
/* Flushes the stream and leaves it open. After a failure, discard what it got. */
MEMPROFD_API bool memprofd_write(const struct memprofd_profile *profile, const char *format, const char *const *options,
                                 FILE *out, struct memprofd_error *error);

#ifdef __cplusplus
}
#endif

#endif
