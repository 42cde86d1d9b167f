/* jemalloc, which dumps on request while the program runs on. */
#include "lib/runtime/agent/allocator.h"

#include "lib/base/file.h"
#include "lib/runtime/agent/prefixed_function.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

typedef int mallctl_fn(const char *name, void *old_value, size_t *old_bytes, void *new_value, size_t new_bytes);
mallctl_fn mallctl WEAK_IMPORT;

/* That of the jemalloc which profiles. Set before the threads start. */
static mallctl_fn *control;

static bool try_jemalloc(void *function, void *context) {
    mallctl_fn *candidate = (mallctl_fn *)function;
    const char **advice = context;
    bool profiling = false, sampling = true;
    size_t bytes = sizeof profiling;
    if (!candidate)
        return false;
    if (candidate("opt.prof", &profiling, &bytes, NULL, 0) != 0) {
        *advice = "this jemalloc was built without --enable-prof";
    } else if (!profiling) {
        *advice = candidate == mallctl ? "jemalloc is not profiling: set MALLOC_CONF=prof:true,prof_accum:true"
                                       : "jemalloc is not profiling: set prof:true,prof_accum:true in MALLOC_CONF with "
                                         "its prefix, such as _RJEM_MALLOC_CONF";
    } else {
        candidate("prof.active", &sampling, &bytes, NULL, 0);
        *advice = sampling ? NULL : "jemalloc samples nothing until the program turns it on: set prof_active:true";
        control = candidate;
    }
    return control;
}

/* A build can give all its names any prefix, and a program that links it statically exports none. */
static bool is_active(const char **advice) {
    return try_jemalloc((void *)mallctl, (void *)advice) ||
           prefixed_function_find("mallctl", "malloc_conf", try_jemalloc, (void *)advice);
}

static bool dump(struct region *out, struct err *err) {
    char path[sizeof "/proc/thread-self/fd/2147483647"];
    const char *name = path;
    SCOPED(fd_scoped) int fd = memfd_create("memprofd-dump", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", fd);
    /* jemalloc can be set to abort if it cannot open the file. */
    if (fd < 0 || access(path, W_OK) != 0)
        return err_errno(err, "cannot make a file in memory and reach it through /proc");
    if ((errno = control("prof.dump", NULL, NULL, (void *)&name, sizeof name)))
        return err_errno(err, "jemalloc's prof.dump failed");
    return region_map(out, fd, err);
}

static uint64_t statistic(const char *name) {
    size_t value = 0, bytes = sizeof value;
    return control(name, &value, &bytes, NULL, 0) == 0 ? value : 0;
}

static struct allocator_usage usage(void) {
    uint64_t epoch = 1;
    control("epoch", NULL, NULL, &epoch, sizeof epoch); /* which refreshes the statistics */
    return (struct allocator_usage){statistic("stats.allocated"), statistic("stats.resident")};
}

const struct allocator allocator_jemalloc = {.name = "jemalloc", .is_active = is_active, .dump = dump, .usage = usage};
