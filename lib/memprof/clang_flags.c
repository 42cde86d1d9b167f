#include "lib/memprof/clang_flags.h"

#include "lib/base/file.h"
#include "lib/base/installed.h"
#include "lib/memprof/hint.h"

enum { OLDEST_CLANG = 19, NEWEST_CLANG = 22, ABSURD_CLANG = 99 };

const struct param_spec clang_flags_params[] = {
    {.name = "clang", .value = "N", .choices = CHOICES("19", "22"), .help = "clang's major version (22)"},
    {.name = "thinlto", .help = "build with ThinLTO, which tells the cold callers of a wrapper from the others"},
    {.name = "infallible-new", .help = "hint more calls, at the price that bad_alloc cannot be caught"},
    HINT_COLD_PARAM_SPECS,
    {.name = "compile", .help = "only the flags for compiling"},
    {.name = "link", .help = "only the flags for linking"},
    {0},
};

struct flags {
    const struct params *options;
    bool newest, thinlto;
    const char *profile;
    json_t *words;
};

static bool add(const struct flags *flags, struct err *err, const char *fmt, ...) PRINTF_LIKE(3);
static bool add(const struct flags *flags, struct err *err, const char *fmt, ...) {
    va_list arguments;
    va_start(arguments, fmt);
    json_t *word = json_vsprintf(fmt, arguments);
    va_end(arguments);
    return word ? json_push(flags->words, word, err) : err_set(err, ERR_USAGE, "a path is not UTF-8");
}

static bool add_for_llvm(const struct flags *flags, const char *option, struct err *err) {
    return add(flags, err, "-mllvm") && add(flags, err, "%s", option);
}

static bool add_thresholds(const struct flags *flags, struct err *err) {
    struct hint_thresholds thresholds = HINT_THRESHOLDS_INIT;
    const char *density = params_get(flags->options, "cold-density");
    return hint_thresholds_read(&thresholds, flags->options, err) &&
           (!params_get(flags->options, "cold-lifetime") ||
            (add(flags, err, "-mllvm") &&
             add(flags, err, "-memprof-ave-lifetime-cold-threshold=%u", thresholds.cold_lifetime_s))) &&
           (!density || (add(flags, err, "-mllvm") &&
                         add(flags, err, "-memprof-lifetime-access-density-cold-threshold=%s", density)));
}

/* Calls are rewritten while compiling, also with ThinLTO, as inlining may give one a clean-up that stops it later. A
 * call that is marked "ambiguous" would be rewritten too, and could no longer be decided for each of its callers. */
static bool add_for_compiling(const struct flags *flags, struct err *err) {
    return add(flags, err, "-g") && add(flags, err, "-fdebug-info-for-profiling") &&
           add(flags, err, "-fmemory-profile-use=%s", flags->profile) && add_thresholds(flags, err) &&
           add_for_llvm(flags, "-optimize-hot-cold-new", err) &&
           (!flags->newest || (add_for_llvm(flags, "-optimize-nobuiltin-hot-cold-new-new", err) &&
                               add_for_llvm(flags, "-memprof-ambiguous-attributes=false", err) &&
                               add_for_llvm(flags, "-memprof-salvage-stale-profile", err))) &&
           (!params_switch(flags->options, "infallible-new") || add(flags, err, "-fnew-infallible"));
}

/* An indirect call can go to a clone only if ThinLTO has imported its target, by default up to 100 instructions. The
 * limit is made to fall quickly for what an imported function calls in turn. */
static bool add_for_cloning(const struct flags *flags, struct err *err) {
    return add(flags, err, "-fuse-ld=lld") && add(flags, err, "-Wl,-mllvm,-enable-memprof-context-disambiguation") &&
           add(flags, err, "-Wl,-mllvm,-supports-hot-cold-new") &&
           add(flags, err, "-Wl,-mllvm,-optimize-hot-cold-new") &&
           (!flags->newest || (add(flags, err, "-Wl,-mllvm,-optimize-nobuiltin-hot-cold-new-new") &&
                               add(flags, err, "-Wl,-mllvm,-import-instr-limit=2000") &&
                               add(flags, err, "-Wl,-mllvm,-import-instr-evolution-factor=0.2")));
}

/* Under --as-needed the linker would drop the library if it came before the objects, as it does in LDFLAGS. */
static bool add_for_linking(const struct flags *flags, struct err *err) {
    char folder[PATH_MAX];
    if (!installed_find_library("libmemprofd-cold.so", folder, err))
        return false;
    folder[path_base(folder) - folder - 1] = '\0';
    bool is_systems = strncmp(folder, "/usr/lib", strlen("/usr/lib")) == 0;
    return (!flags->thinlto || add_for_cloning(flags, err)) && add(flags, err, "-Wl,--build-id") &&
           (is_systems || (add(flags, err, "-L%s", folder) && add(flags, err, "-Wl,-rpath,%s", folder))) &&
           add(flags, err, "-Wl,--push-state,--no-as-needed") && add(flags, err, "-lmemprofd-cold") &&
           add(flags, err, "-Wl,--pop-state");
}

bool clang_flags_add(const struct params *options, const char *profile, json_t *words, bool *reads_callees,
                     struct err *err) {
    uint64_t clang = NEWEST_CLANG;
    bool only_compile = params_switch(options, "compile"), only_link = params_switch(options, "link");
    if (only_compile && only_link)
        return err_set(err, ERR_USAGE, "leave out both --compile and --link for a command that does both");
    if (!params_u64(options, "clang", OLDEST_CLANG, ABSURD_CLANG, &clang, err))
        return false;
    const struct flags flags = {options, clang >= NEWEST_CLANG, params_switch(options, "thinlto"), profile, words};
    *reads_callees = flags.newest;
    return (!flags.thinlto || add(&flags, err, "-flto=thin")) && (only_link || add_for_compiling(&flags, err)) &&
           (only_compile || add_for_linking(&flags, err));
}
