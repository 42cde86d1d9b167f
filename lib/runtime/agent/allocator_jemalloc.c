/* jemalloc, which dumps on request while the program runs on. */
#include "lib/runtime/agent/allocator.h"

#include "lib/base/file.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

typedef int mallctl_fn(const char *name, void *old_value, size_t *old_bytes, void *new_value, size_t new_bytes);
mallctl_fn mallctl WEAK_IMPORT, je_mallctl WEAK_IMPORT;

static mallctl_fn *control(void) {
    return mallctl ? mallctl : je_mallctl;
}

static bool is_active(const char **advice) {
    bool profiling = false;
    size_t bytes = sizeof profiling;
    if (!control())
        return false;
    if (control()("opt.prof", &profiling, &bytes, NULL, 0) != 0)
        *advice = "this jemalloc was built without --enable-prof";
    else if (!profiling)
        *advice = "jemalloc is not profiling: set MALLOC_CONF=prof:true,prof_accum:true";
    return profiling;
}

static bool dump(struct region *out, struct err *err) {
    char path[sizeof "/proc/thread-self/fd/2147483647"];
    const char *name = path;
    SCOPED(fd_scoped) int fd = memfd_create("memprofd-dump", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", fd);
    /* jemalloc can be set to abort if it cannot open the file. */
    if (fd < 0 || access(path, W_OK) != 0)
        return err_errno(err, "cannot make a file in memory and reach it through /proc");
    if ((errno = control()("prof.dump", NULL, NULL, (void *)&name, sizeof name)))
        return err_errno(err, "jemalloc's prof.dump failed");
    return region_map(out, fd, err);
}

const struct allocator allocator_jemalloc = {
    .name = "jemalloc", .is_active = is_active, .dump = dump, .holds_locks = true};
