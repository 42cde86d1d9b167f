#include "lib/analysis/allocator.h"

#include "lib/base/demangle.h"

/* Each list ends with NULL. */
static const char *const entry_names[] = {
    "malloc",        "calloc", "realloc", "reallocarray", "memalign", "posix_memalign",
    "aligned_alloc", "valloc", "pvalloc", "xallocx",      NULL,
};
/* The entries of jemalloc and tcmalloc jump to these, and so are missing from a stack. Where the allocator is linked
 * into the program, only the names tell its frames. */
static const char *const slow_path_endings[] = {"malloc_default", "mallocx", "rallocx", NULL};
static const char *const profiler_endings[] = {"prof_tctx_create", "prof_backtrace", "prof_backtrace_impl", NULL};
static const char *const slow_path_prefixes[] = {
    "_Z13fallback_implILb",
    "_Z7newImplILb",
    "_ZN8tcmalloc24allocate_full_",
    "_ZN8tcmalloc27allocate_full_",
    "_ZN8tcmalloc29allocate_full_",
    "_ZN8tcmallocL14memalign_pages",
    "_ZN12_GLOBAL__N_1L15do_malloc_pagesEPN8tcmalloc",
    "_ZL19DoSampledAllocation",
    NULL,
};
static const char *const entry_name_prefixes[] = {
    "",
    "__interceptor_",
    "___interceptor_",
    "__interceptor_trampoline_",
    "__libc_",
    "je_",
    "_rjem_",
    "_rjem_je_",
    "tc_",
    NULL,
};
static const char *const entry_prefixes[] = {
    "_Znwm", "_Znam", "_Znwj", "_Znaj", "operator new", "tc_new", "tc_malloc_skip_new_handler", NULL,
};
static const char *const runtime_prefixes[] = {
    "__interceptor_", "___interceptor_", "__memprof", "_ZN9__memprof",     "__sanitizer", "_ZN11__sanitizer",
    "_ZN8tcmalloc",   "tcmalloc::",      "runtime.",  "internal/runtime/", "je_prof_",    NULL,
};
static const char *const runtime_modules[] = {"libjemalloc", "libtcmalloc", "libclang_rt.memprof", NULL};
static const char *const standard_prefixes[] = {
    "_ZSt",   "_ZNSt",         "_ZNKSt",         "_ZZNSt", "_ZNSa",       "_ZNSs",
    "_ZNKSs", "_ZN9__gnu_cxx", "_ZNK9__gnu_cxx", "std::",  "__gnu_cxx::", NULL,
};
static const char *const standard_modules[] = {"libstdc++", "libc++", NULL};
static const char *const intercepted_names[] = {"strdup", "__strdup", "strndup", NULL};

/* Rust's names are compared as they read, since it has two schemes of mangling. */
static const char *const rust_entry_prefixes[] = {"__rust_alloc", "__rust_realloc", "__rdl_", "__rg_", NULL};
static const char *const rust_runtime_prefixes[] = {
    "alloc::alloc::", "alloc::raw_vec::", "std::alloc::", "core::alloc::", "hashbrown::raw::alloc::", NULL,
};
static const char *const rust_standard_prefixes[] = {"alloc::", "core::", "std::", "hashbrown::", NULL};
/* With line tables alone, an inlined function has only the last part of its name. */
static const char *const rust_runtime_files[] = {
    "/library/alloc/src/alloc.rs",
    "/library/alloc/src/raw_vec.rs",
    "/library/alloc/src/raw_vec/mod.rs",
    NULL,
};

static bool ends_with_any(const char *text, const char *const *endings) {
    for (size_t len = strlen(text); *endings; endings++)
        if (len >= strlen(*endings) && strcmp(text + len - strlen(*endings), *endings) == 0)
            return true;
    return false;
}

static bool starts_with_any(const char *text, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (strncmp(text, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

static bool is_any(const char *text, const char *const *names) {
    for (; *names; names++)
        if (strcmp(text, *names) == 0)
            return true;
    return false;
}

static bool is_entry(const char *name) {
    for (const char *const *prefix = entry_name_prefixes; *prefix; prefix++) {
        size_t len = strlen(*prefix);
        if (strncmp(name, *prefix, len) == 0 && is_any(name + len, entry_names))
            return true;
    }
    return starts_with_any(name, entry_prefixes) || starts_with_any(name, slow_path_prefixes) ||
           ends_with_any(name, slow_path_endings);
}

static bool is_mangled_rust(const char *name) {
    enum { HASH_BYTES = sizeof "17h0123456789abcdef" - 1 };
    const char *hash = strncmp(name, "_ZN", strlen("_ZN")) == 0 ? strstr(name, "17h") : NULL;
    while (hash && (strnlen(hash, HASH_BYTES + 1) <= HASH_BYTES || hash[HASH_BYTES] != 'E'))
        hash = strstr(hash + 1, "17h");
    return hash || strncmp(name, "_R", strlen("_R")) == 0;
}

static enum allocator_role rust_role(const char *name, const char *file) {
    static const char shims[] = "__rustc::";
    SCOPED(buf_deinit) struct buf readable = {0};
    if (is_mangled_rust(name)) {
        demangle(name, &readable);
        name = readable.failed ? "" : (const char *)readable.data;
    }
    name += strncmp(name, shims, strlen(shims)) == 0 ? strlen(shims) : strspn(name, "<");
    if (starts_with_any(name, rust_entry_prefixes) || strstr(name, "core::alloc::global::GlobalAlloc"))
        return ROLE_ENTRY;
    if (starts_with_any(name, rust_runtime_prefixes) || ends_with_any(file, rust_runtime_files))
        return ROLE_RUNTIME;
    return starts_with_any(name, rust_standard_prefixes) || strstr(name, " as alloc::") || strstr(file, "/rustc/")
               ? ROLE_STANDARD
               : ROLE_PROGRAM;
}

/* A template's name that came demangled starts with its return type, so only the file tells. */
static bool is_standard_template(const struct frame *frame) {
    return frame->origin == FRAME_NAMED && strstr(frame->file, "/include/c++/");
}

enum allocator_role allocator_role(const struct frame *frame, const char *module) {
    const char *name = frame->origin == FRAME_UNKNOWN ? "" : frame->function;
    if (is_entry(name))
        return ROLE_ENTRY;
    if (ends_with_any(name, profiler_endings))
        return ROLE_PROFILER;
    if (starts_with_any(name, runtime_prefixes) || starts_with_any(module, runtime_modules) ||
        frame_is_in_memprof_runtime(frame))
        return ROLE_RUNTIME;
    if (starts_with_any(name, standard_prefixes) || starts_with_any(module, standard_modules) ||
        is_standard_template(frame))
        return ROLE_STANDARD;
    return rust_role(name, frame->file);
}

bool allocator_may_be_interceptor(const struct frame *frame) {
    return frame->origin == FRAME_UNKNOWN || is_any(frame->function, intercepted_names);
}
