/* The library's constructor and destructor. Sampling itself begins earlier, with the first malloc(). */
#include "lib/runtime/common/hooks_end.h"
#include "lib/runtime/sampler/config.h"
#include "lib/runtime/sampler/hooks.h"
#include "lib/runtime/sampler/life.h"
#include "lib/runtime/sampler/lock.h"
#include "lib/runtime/sampler/next.h"
#include "lib/runtime/sampler/touch.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>

/* The module whose malloc() the program calls, if that is not ours. A program without PIE can have a stub there. */
static const char *other_allocator(void) {
    void *first = dlsym(RTLD_DEFAULT, "malloc");
    const ElfW(Sym) *symbol = NULL;
    Dl_info found;
    if (next_same_module(first, &config) || !dladdr1(first, &found, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
        symbol->st_shndx == SHN_UNDEF)
        return NULL;
    return found.dli_fname;
}

static void start(char **argv) {
    char why[PATH_MAX];
    const char *other = other_allocator();
    next_resolve();
    life_start();
    hooks_new_resolve();
    hooks_jemalloc_resolve();
    hooks_end_resolve();
    hooks_sandbox_resolve();
    if (other && config.sample_bytes) {
        snprintf(why, sizeof why,
                 "%s has a malloc of its own that comes first; name the sampler first in LD_PRELOAD, or for an "
                 "allocator inside the program use libmemprofd-agent.so",
                 other);
        life_give_up(why);
    }
    hooks_mmap_resolve();
    life_publish(argv);
    if (config.sample_bytes && config.touch)
        touch_start();
}

__attribute__((constructor)) static void on_load(int argc, char **argv) {
    (void)argc;
    int saved_errno = errno;
    thread_is_inside = true;
    start(argv);
    thread_is_inside = false;
    errno = saved_errno;
}

/* What is released after this still counts, as the reader takes the last copy once the process is gone. */
__attribute__((destructor)) static void on_exit_of_process(void) {
    life_end(TABLE_EXITED);
}

/* AddressSanitizer would otherwise end a program in which it is not the first library. */
HOOK const char *address_sanitizer_options(void) __asm__("__asan_default_options");

const char *address_sanitizer_options(void) {
    return "verify_asan_link_order=0";
}
