/* Why a profile would match nothing or mislead, and what to change. */
#include "lib/analysis/allocator.h"
#include "lib/commands/common/module_use.h"
#include "lib/commands/common/stack_health.h"
#include "lib/memprof/preview.h"
#include "lib/profile/module_path.h"
#include "lib/select/processes.h"

#include <stdarg.h>

#define SOURCES_RAW (SOURCE_BIT(SOURCE_MEMPROF_RAW) | SOURCE_BIT(SOURCE_MEMPROF_AGENT))
#define FRAME_POINTER_FLAGS "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"
#define DEBUG_FLAGS "-g, or -gmlt -fdebug-info-for-profiling"
#define PLAIN_GMLT_DETAIL                                                                                              \
    "Its DWARF has no linkage names and no first lines of functions, and clang matches frames by both."
#define PLAIN_GMLT_FIX                                                                                                 \
    "Add -fdebug-info-for-profiling, or use -g, both where you profile and where you use the profile."

/* Less than this share, or than what the system's libraries allocate as each process starts, is only worth a note. */
enum { WORTH_A_WARNING_PERCENT = 5, START_UP_BYTES = 128 * 1024 };

enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE };
static const char *const severity_names[] = {"error", "warning", "note"};

struct finding {
    const char *code;
    enum severity severity;
    uint64_t bytes;
    uint32_t module; /* ID_NONE if it is about none */
    const char *detail, *fix;
};

struct entry {
    enum severity severity;
    json_t *json;
};

struct doctor {
    struct load load;
    uint64_t total_bytes; /* of what is loaded */
    VEC(struct entry) entries;
};

static void doctor_deinit(struct doctor *doctor) {
    load_deinit(&doctor->load);
    for (size_t i = 0; i < doctor->entries.len; i++)
        json_decref(doctor->entries.at[i].json);
    vec_deinit(&doctor->entries);
}

PRINTF_LIKE(4) static bool report(struct doctor *doctor, struct finding finding, struct err *err, const char *title_fmt,
                                  ...) {
    char title[sizeof err->msg];
    va_list args;
    va_start(args, title_fmt);
    vsnprintf(title, sizeof title, title_fmt, args);
    va_end(args);
    struct build_id_text hex = {""};
    const char *module = NULL;
    if (finding.module != ID_NONE) {
        hex = text_of_build_id(&doctor->load.profile.stacks.modules.at[finding.module].build_id);
        module = doctor->load.frames.modules.at[finding.module].name;
    }
    json_auto_t *json =
        json_pack("{ss ss so so ss so so so so}", "code", finding.code, "severity", severity_names[finding.severity],
                  "title", json_of_text(title), "detail", json_of_text(finding.detail), "fix", finding.fix, "module",
                  json_of_text(module), "build_id", json_of_text(hex.s[0] ? hex.s : NULL), "bytes",
                  json_of_u64(finding.bytes), "total_bytes", json_of_u64(doctor->total_bytes));
    return (json && vec_push(&doctor->entries, (struct entry){finding.severity, json_incref(json)})) || err_nomem(err);
}

static enum severity by_weight(const struct doctor *doctor, uint64_t bytes) {
    bool matters = bytes >= doctor->total_bytes / 100 * WORTH_A_WARNING_PERCENT &&
                   bytes > START_UP_BYTES * doctor->load.coverage.profiles;
    return matters ? SEVERITY_WARNING : SEVERITY_NOTE;
}

static bool is_standard_library(const char *name) {
    return allocator_role(&(struct frame){.file = "", .origin = FRAME_UNKNOWN}, name) == ROLE_STANDARD;
}

/* `health` is NULL for sampled profiles, which need names but no DWARF. */
static struct finding weigh_symbols(const struct doctor *doctor, uint32_t id, const struct module_use *use,
                                    const struct module_health *health) {
    const struct module_symbols *symbols = &doctor->load.frames.modules.at[id];
    struct finding finding = {"missing-symbols", by_weight(doctor, use->caller_bytes), use->lacking_bytes, id, "", ""};
    if (symbols->problem[0])
        finding.severity = SEVERITY_WARNING;
    else if ((!health && symbols->quality >= SYMBOLS_TABLE) || is_standard_library(symbols->name))
        finding.severity = SEVERITY_NOTE;
    if (health && health->is_program) {
        finding.severity = SEVERITY_ERROR;
        finding.detail = "Frames without DWARF are left out of the compiler's profile, so they match nothing.";
    } else if (health) {
        finding.detail = "Frames without DWARF are left out of the compiler's profile, so its calls get no hints. That "
                         "is harmless for a library that you do not compile.";
    } else {
        finding.detail = symbols->quality >= SYMBOLS_TABLE
                             ? "Its frames lack files, lines and inlined calls."
                             : "Its frames show as offsets unless it exports their names.";
    }
    return finding;
}

static bool check_symbols(struct doctor *doctor, uint32_t id, const struct module_use *use,
                          const struct module_health *health, struct err *err) {
    const struct module_symbols *symbols = &doctor->load.frames.modules.at[id];
    const struct module *module = &doctor->load.profile.stacks.modules.at[id];
    if (symbols->quality == SYMBOLS_DWARF || !use->lacking_bytes)
        return true;
    struct finding finding = weigh_symbols(doctor, id, use, health);
    const char *path = module_path_without_note(module->path), *name = path[0] == '/' ? path : symbols->name;
    if (!module->build_id.len && (path[0] != '/' || module_path_has_note(module->path, MODULE_NOTE_NO_BUILD_ID))) {
        finding.code = "no-build-id";
        finding.fix = "Link it with -Wl,--build-id.";
        return report(doctor, finding, err, "%s has no build id to find its symbols by", name);
    }
    if (!module->build_id.len && !symbols->quality) {
        finding.detail = "Its dumps name it by path alone, and it was gone or had changed when they were sent. Its "
                         "frames show as offsets.";
        finding.fix = "Run `memprofctl symbols add FILE` on the build that ran, under the same file name.";
        return report(doctor, finding, err, "The symbols of %s are missing%s%s", name, symbols->problem[0] ? ": " : "",
                      symbols->problem);
    }
    if (symbols->problem[0]) {
        finding.fix = "Mend that, then run `memprofctl symbols add FILE` on the binary.";
        return report(doctor, finding, err, "%s: %s", name, symbols->problem);
    }
    if (symbols->quality) {
        finding.code = "no-dwarf";
        finding.fix = "Run `memprofctl symbols add FILE` on the unstripped binary or its debug file, or compile it "
                      "with " DEBUG_FLAGS ". For a distribution's file, install its debug package and give memprofd "
                      "--symbol-path /usr/lib/debug, or give it the distribution's --debuginfod URL.";
        return report(doctor, finding, err, "%s has no DWARF", name);
    }
    finding.fix = "Run `memprofctl symbols add FILE|DIR`, push with --binary, or give memprofd --symbol-path.";
    const char *kind = health && health->is_program ? "the program " : "the library ";
    return report(doctor, finding, err, "The symbols of %s%s are missing", health ? kind : "", name);
}

static bool check_build_flags(struct doctor *doctor, uint32_t id, const struct module_health *health, struct err *err) {
    const char *name = doctor->load.frames.modules.at[id].name;
    struct finding bare = {"plain-gmlt", SEVERITY_ERROR, health->bare_bytes, id, PLAIN_GMLT_DETAIL, PLAIN_GMLT_FIX};
    if (bare.bytes &&
        !report(doctor, bare, err, "%s was compiled with plain -gmlt (for example %s)", name, health->bare_file))
        return false;
    struct finding stop = {
        "no-frame-pointers",
        by_weight(doctor, health->stopped_bytes),
        health->stopped_bytes,
        id,
        "MemProf unwinds by frame pointers. These stacks lose their callers, so they cannot be told apart, and those "
        "with no frame in your own code are left out of the compiler's profile.",
        "Build that library with " FRAME_POINTER_FLAGS "."};
    if (health->is_program)
        stop.fix = "Compile with " FRAME_POINTER_FLAGS " -fno-optimize-sibling-calls, static libraries too.";
    else if (strstr(name, "libstdc++"))
        stop.fix =
            "Compile with -std=c++20 or later, which moves std::string's allocations into your own code, or build "
            "libstdc++ with " FRAME_POINTER_FLAGS ".";
    /* A few stacks end in any program, where a library has misled the unwinder. */
    bool is_stray = health->is_program && stop.bytes < doctor->total_bytes / 100;
    return !stop.bytes || is_stray ||
           report(doctor, stop, err, "Stacks stop in %s, %s without frame pointers", name,
                  health->is_program ? "in code" : "a library");
}

static bool check_stacks(struct doctor *doctor, const struct stack_health *health, struct err *err) {
    struct finding cut = {
        "cut-stacks",
        SEVERITY_WARNING,
        health->cut_bytes,
        ID_NONE,
        "The runtime keeps only the innermost frames, so contexts that differ further out are summed and share a hint.",
        health->cut_depth < MEMPROF_GREATEST_DEPTH
            ? "Run the program with MEMPROF_OPTIONS=malloc_context_size=255."
            : "None: malloc_context_size=255 is the most that the runtime takes."};
    if (cut.bytes && !report(doctor, cut, err, "Stacks are cut at %zu frames", health->cut_depth))
        return false;
    struct finding unhinted = {
        "malloc",
        health->new_bytes ? SEVERITY_NOTE : SEVERITY_WARNING,
        health->malloc_bytes,
        ID_NONE,
        "clang gives hints to operator new alone, never to malloc and its kin.",
        "Allocate with new where a hint matters; `memprofctl cold` shows which sites would be cold."};
    return health->malloc_bytes <= health->new_bytes || report(doctor, unhinted, err, "Most bytes come from malloc");
}

static bool examine(struct doctor *doctor, const struct query *query, struct store_reader *reader, source_set sources,
                    struct err *err) {
    struct load *load = &doctor->load;
    SCOPED(free_scoped) struct module_use *uses = NULL;
    SCOPED(stack_health_deinit) struct stack_health health = {0};
    bool is_raw = sources & SOURCES_RAW;
    if (!sources)
        return true;
    load_release(load);
    load->selection.sources = sources;
    if (!load_stacks(load, query, reader, SELECT_FOR_QUERY, FIELDS_OF_WEIGHT, err) ||
        !module_use_count(load, &uses, &doctor->total_bytes, err) ||
        (is_raw && (!stack_health_check(load, &health, err) || !check_stacks(doctor, &health, err))))
        return false;
    for (uint32_t id = 0; id < load->frames.modules.len; id++)
        if (!check_symbols(doctor, id, &uses[id], is_raw ? &health.modules[id] : NULL, err) ||
            (is_raw && !check_build_flags(doctor, id, &health.modules[id], err)))
            return false;
    return true;
}

#define OBSTACLE_BIT(obstacle) (1U << (obstacle))

/* What keeps clang from matching the stacks of a build that was not made for profiling. */
static const struct {
    unsigned obstacles;
    const char *code, *title, *detail, *fix;
} mismatches[] = {
    {OBSTACLE_BIT(OBSTACLE_TAIL_CALL) | OBSTACLE_BIT(OBSTACLE_HIDDEN_CALLER) | OBSTACLE_BIT(OBSTACLE_INDIRECT_CALL),
     "tail-calls", "Tail calls hide frames",
     "A tail call leaves no frame, and here DWARF does not tell which way the program took. Such stacks match less.",
     "Compile the build that you profile with -fno-optimize-sibling-calls -fplt."},
    {OBSTACLE_BIT(OBSTACLE_MERGED_CALL), "merged-calls", "Some calls have no line",
     "The optimizer has merged calls from several lines into one, which matches none of them.",
     "Compile the build that you profile with -mllvm -enable-tail-merge=false -mllvm -hoist-common-insts=false "
     "-mllvm -sink-common-insts=false."},
    {OBSTACLE_BIT(OBSTACLE_PLAIN_GMLT), "plain-gmlt", "Some code was compiled with plain -gmlt", PLAIN_GMLT_DETAIL,
     PLAIN_GMLT_FIX},
    {OBSTACLE_BIT(OBSTACLE_LIBRARY), "library-allocations", "Libraries allocate in the program's place",
     "clang hints only the calls of operator new that it compiles. Before C++20, std::string allocates in "
     "libstdc++.so.",
     "Compile with -std=c++20 or later, or build the library with clang and -g, and with the profile too."},
    {OBSTACLE_BIT(OBSTACLE_OTHER_COMPILER), "other-compiler", "Some code was not compiled by clang",
     "Its cold memory is measured, but clang matches only the stacks of its own builds.",
     "For hints, profile a build made with clang++ -O2 -g."},
    {OBSTACLE_BIT(OBSTACLE_NO_CODE), "no-code", "A binary is missing beside its debug file",
     "Without its code, `memprofctl cold` cannot tell which hints will arrive.",
     "Run `memprofctl symbols add FILE` on the binary, even if it is stripped."},
};

static bool examine_for_clang(struct doctor *doctor, const struct query *query, struct store_reader *reader,
                              struct err *err) {
    struct load *load = &doctor->load;
    SCOPED(preview_deinit) struct preview preview = {0};
    struct hint_thresholds thresholds = HINT_THRESHOLDS_INIT;
    if (query->snapshot_params && !hint_thresholds_read(&thresholds, query->snapshot_params, err))
        return false;
    load_release(load);
    load->selection.sources = SOURCE_BIT(SOURCE_SAMPLER_TOUCH);
    if (!load_for_clang(load, query, reader, FIELDS_CLANG, true, err))
        return err->cause == ERR_USAGE; /* of several services, for which there is no profile either */
    if (!preview_init(&preview,
                      &(struct preview_input){&load->profile, &load->frames, &thresholds, .has_callees = true}, err))
        return false;
    doctor->total_bytes = profile_total(&load->profile, FIELD_ALLOC_BYTES);
    for (size_t i = 0; i < COUNT_OF(mismatches); i++) {
        uint64_t bytes = 0;
        for (size_t at = 0; at < preview.contexts.len; at++)
            if (mismatches[i].obstacles & OBSTACLE_BIT(preview.contexts.at[at].verdict.obstacle))
                bytes = add_saturating(bytes, preview.contexts.at[at].bytes);
        struct finding finding = {mismatches[i].code,   by_weight(doctor, bytes), bytes, ID_NONE,
                                  mismatches[i].detail, mismatches[i].fix};
        if (bytes && !report(doctor, finding, err, "%s", mismatches[i].title))
            return false;
    }
    return true;
}

static bool check_senders(struct doctor *doctor, struct store_reader *reader, struct err *err) {
    static const struct finding repeated = {
        "repeated-dumps",
        SEVERITY_WARNING,
        0,
        ID_NONE,
        "Each dump repeats every live object as if it had been freed then, and dumps are summed as LLVM sums them. So "
        "long-lived objects are counted several times and their mean lifetime is too short, which can hide cold sites.",
        "Preload libmemprofd-agent.so, which counts each live object once, or dump only at exit. If these were "
        "separate "
        "runs, give each its own --process."};
    static const struct finding dropped = {
        "dropped-dumps",
        SEVERITY_NOTE,
        0,
        ID_NONE,
        "The daemon was away or slow. Later totals make up for them, but in-use values have gaps.",
        "Keep the daemon running, or raise MEMPROFD_INTERVAL."};
    static const struct finding sampled = {
        "no-memprof",
        SEVERITY_NOTE,
        0,
        ID_NONE,
        "These profiles answer queries, but do not tell which memory is touched, so they cannot guide the compiler.",
        "For hints, use `memprofctl run --touch`, or build with clang's -fmemory-profile."};
    const struct coverage *coverage = &doctor->load.coverage;
    struct sender_counts senders;
    return store_count_senders(reader, &doctor->load.selection, &senders, err) &&
           (!senders.repeating || report(doctor, repeated, err, "Repeated plain MemProf dumps came from %s",
                                         text_of_many(senders.repeating, "process").s)) &&
           (!senders.dropped ||
            report(doctor, dropped, err, "The agents of %s gave up %s", text_of_many(senders.dropping, "process").s,
                   text_of_many(senders.dropped, "dump").s)) &&
           (!coverage->sources || (coverage->sources & SOURCES_COMPILER) ||
            report(doctor, sampled, err, "None of the profiles is from --touch or MemProf"));
}

static int compare_entries(const void *a, const void *b) {
    const struct entry *left = a, *right = b;
    uint64_t left_bytes = json_u64_at(left->json, "bytes"), right_bytes = json_u64_at(right->json, "bytes");
    if (left->severity != right->severity)
        return left->severity < right->severity ? -1 : 1;
    if (left_bytes != right_bytes)
        return left_bytes > right_bytes ? -1 : 1;
    return strcmp(json_text_at(left->json, "title"), json_text_at(right->json, "title"));
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(doctor_deinit) struct doctor doctor = {.load = LOAD_INIT};
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    if (!query_open_reader(query, &reader, err) || !load_select(&doctor.load, query, reader, err) ||
        !load_describe(&doctor.load, reader, answer, "selection", err) || !check_senders(&doctor, reader, err))
        return false;
    source_set sources = doctor.load.coverage.sources;
    if (!examine(&doctor, query, reader, sources & SOURCES_RAW, err) ||
        !examine(&doctor, query, reader, sources & ~SOURCES_MEMPROF, err) ||
        (sources & SOURCE_BIT(SOURCE_SAMPLER_TOUCH) && !examine_for_clang(&doctor, query, reader, err)) ||
        !json_put(answer, "findings", json_array(), err))
        return false;
    if (doctor.entries.len)
        qsort(doctor.entries.at, doctor.entries.len, sizeof *doctor.entries.at, compare_entries);
    for (size_t i = 0; i < doctor.entries.len; i++)
        if (!json_push(json_object_get(answer, "findings"), json_incref(doctor.entries.at[i].json), err))
            return false;
    return true;
}

const struct query_command query_doctor = {
    .name = "doctor",
    .right = RIGHT_READ,
    .params = {selection_params},
    .run = run,
};
