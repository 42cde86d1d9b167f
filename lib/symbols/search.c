/* Seeking missing files in the configured folders and on debuginfod servers. What is found is taken in like an upload,
 * so nothing that a binary names becomes a path here either. */
#include "lib/base/folder.h"
#include "lib/base/times.h"
#include "lib/symbols/download.h"
#include "lib/symbols/elf_walk.h"
#include "lib/symbols/state.h"
#include "lib/symbols/symbols.h"

#define DOWNLOAD_FOLDER ".download"

/* A file in the search path that may be some binary's part. */
struct loose_part {
    const char *path;
    uint64_t shared_id; /* 0 for a .dwo or .dwp file */
    bool is_package;
};

struct search {
    struct symbols *symbols;
    const atomic_bool *cancelled;
    struct symbols_settings settings;
    VEC(struct search_target) targets;
    VEC(struct loose_part) loose_parts;
    struct string_set paths;
    bool servers_failed;
    char problem[PROBLEM_MAX_BYTES]; /* the first thing that went wrong, other than finding nothing */
};

static void search_deinit(struct search *search) {
    symbols_settings_deinit(&search->settings);
    vec_deinit(&search->targets);
    vec_deinit(&search->loose_parts);
    string_set_deinit(&search->paths);
}

/* Whether the search can go on after this error, which is then kept for the user to see. */
static bool tolerate(struct search *search, const struct err *err) {
    if (err->cause == ERR_NOMEM || err->cause == ERR_CANCELLED)
        return false;
    if (!search->problem[0])
        snprintf(search->problem, sizeof search->problem, "the search failed: %.200s", err->msg);
    return true;
}

static bool is_met(struct symbols *symbols, const struct search_target *target) {
    if (target->by_name)
        return target->by_name->found.len;
    return (target->needs_offsets ? symbols_quality_for_offsets : symbols_quality)(symbols, &target->build_id) ==
           SYMBOLS_DWARF;
}

static bool take_file(struct search *search, const char *path, const char *name, const struct build_id *part_of,
                      struct err *err) {
    SCOPED(fd_scoped) int fd = -1;
    struct symbols_added added;
    if (elf_file_open(path, &fd, err) && symbols_add(search->symbols, fd, name, part_of, &added, err))
        return true;
    if (part_of && err->cause == ERR_UNSUPPORTED) /* a namesake from another build */
        return true;
    err_fill_prefix(err, "%s", name);
    return tolerate(search, err);
}

static bool consider_file(void *context, const char *path, const struct elf_file *file, struct err *err) {
    struct search *search = context;
    if (!file)
        return err->cause == ERR_TRUNCATED || err->cause == ERR_MALFORMED || tolerate(search, err);
    if (!file->is_linked && (file->is_split || file->build_id.len)) {
        struct loose_part part = {path, file->is_split ? 0 : part_id_of_shared(&file->build_id), file->is_package};
        return string_set_keep(&search->paths, &part.path, err) &&
               (vec_push(&search->loose_parts, part) || err_nomem(err));
    }
    bool is_wanted = false;
    for (size_t i = 0; i < search->targets.len; i++) {
        const struct search_target *target = &search->targets.at[i];
        is_wanted |= target->by_name
                         ? file->has_code && file->build_id.len &&
                               sought_file_try(target->by_name, path, path_base(path), &file->build_id, file->quality)
                         : build_id_compare(&target->build_id, &file->build_id) == 0;
    }
    return !is_wanted || take_file(search, path, path, NULL, err);
}

/* `kind` is "debuginfo" or "executable". */
static bool download(struct search *search, const char *kind, const char *hex, const struct build_id *part_of,
                     struct err *err) {
    char folder[PATH_MAX];
    if (!search->settings.debuginfod_urls[0] || search->servers_failed)
        return true;
    if (!path_format(folder, err, "%s/" DOWNLOAD_FOLDER, search->symbols->dir))
        return false;
    const struct download wanted = {.urls = search->settings.debuginfod_urls,
                                    .folder = folder,
                                    .kind = kind,
                                    .build_id = hex,
                                    .timeout_ms = search->settings.timeout_ms,
                                    .cancelled = search->cancelled};
    SCOPED(buf_deinit) struct buf output = {0};
    bool ok = symbols_download(&wanted, &output, err);
    if (ok) {
        const char *path = (const char *)output.data;
        ok = take_file(search, path, path + strlen(path) + 1, part_of, err);
    } else {
        /* ERR_IO is one server's refusal, and the others may still have the next file. */
        search->servers_failed = err->cause != ERR_NOT_FOUND && err->cause != ERR_IO;
        ok = err->cause == ERR_NOT_FOUND || tolerate(search, err);
    }
    /* The library's own cache would hold each file a second time, and remember misses for longer than we do. */
    folder_remove(folder);
    return ok;
}

static bool seek_part(struct search *search, const struct build_id *binary, const struct part *part, struct err *err) {
    bool offered = false;
    for (size_t i = 0; i < search->loose_parts.len; i++) {
        const struct loose_part *loose = &search->loose_parts.at[i];
        bool fits = part->kind == PART_SHARED ? loose->shared_id == part->id
                                              : strcmp(path_base(loose->path), path_base(part->name)) == 0;
        if (fits && !take_file(search, loose->path, loose->path, binary, err))
            return false;
        offered |= fits;
    }
    return offered || part->kind != PART_SHARED || download(search, "debuginfo", part->folder, binary, err);
}

static bool seek_package(struct search *search, const struct search_target *target, struct err *err) {
    SCOPED(stored_build_deinit) struct stored_build build = {0};
    if (!symbols_load(search->symbols, &target->build_id, &build, err))
        return false;
    for (size_t i = 0; i < search->loose_parts.len; i++) {
        const struct loose_part *loose = &search->loose_parts.at[i];
        if (loose->is_package && symbols_quality(search->symbols, &target->build_id) == SYMBOLS_PARTIAL &&
            (package_is_named_after(loose->path, build.files[ROLE_PROGRAM].name) ||
             package_is_named_after(loose->path, build.files[ROLE_DEBUG].name)) &&
            !take_file(search, loose->path, loose->path, &target->build_id, err))
            return false;
    }
    return true;
}

static bool complete(struct search *search, const struct search_target *target, struct err *err) {
    struct symbols *symbols = search->symbols;
    const struct build_id *id = &target->build_id;
    struct build_id_text hex = text_of_build_id(id);
    if (symbols_quality(symbols, id) < SYMBOLS_PARTIAL && !download(search, "debuginfo", hex.s, NULL, err))
        return false;
    enum symbol_quality usable = (target->needs_offsets ? symbols_quality_for_offsets : symbols_quality)(symbols, id);
    SCOPED(stored_build_deinit) struct stored_build build = {0};
    if ((!usable && !download(search, "executable", hex.s, NULL, err)) || !seek_package(search, target, err) ||
        !symbols_load(symbols, id, &build, err))
        return false;
    for (size_t i = 0; i < build.parts.items.len; i++)
        if (!build.parts.items.at[i].content && !seek_part(search, id, &build.parts.items.at[i], err))
            return false;
    return true;
}

static bool list_due_wishes(struct search *search, const struct search_target *targets, size_t count, struct err *err) {
    search->targets.len = 0;
    for (size_t i = 0; i < count; i++)
        if (!backoff_is_active(search->symbols, &targets[i].build_id, BACKOFF_SEARCH, NULL) &&
            !is_met(search->symbols, &targets[i]) && !vec_push(&search->targets, targets[i]))
            return err_nomem(err);
    return true;
}

static bool run_search(struct search *search, struct err *err) {
    int64_t start_ms = time_monotonic_ms();
    for (size_t i = 0; i < search->settings.search_paths.len; i++)
        if (!elf_walk(search->settings.search_paths.at[i], search->cancelled, consider_file, search, err) &&
            !tolerate(search, err))
            return false;
    for (size_t i = 0; i < search->targets.len; i++)
        if (!search->targets.at[i].by_name && !complete(search, &search->targets.at[i], err))
            return false;
    int64_t took_ms = time_monotonic_ms() - start_ms;
    for (size_t i = 0; i < search->targets.len; i++) {
        const struct search_target *target = &search->targets.at[i];
        if (!is_met(search->symbols, target) &&
            !backoff_start(search->symbols, &target->build_id, BACKOFF_SEARCH, took_ms, search->problem, err))
            return false;
    }
    return true;
}

bool symbols_search(struct symbols *symbols, const struct search_target *targets, size_t count,
                    const atomic_bool *cancelled, struct err *err) {
    SCOPED(search_deinit) struct search search = {.symbols = symbols, .cancelled = cancelled};
    if (!symbols_copy_settings(symbols, &search.settings, err))
        return false;
    if (!symbols->dir || (!search.settings.search_paths.len && !search.settings.debuginfod_urls[0]))
        return true;
    if (!list_due_wishes(&search, targets, count, err))
        return false;
    if (!search.targets.len)
        return true;
    /* The search that this one waits for may find the same files. */
    SCOPED(build_lock_release) struct build_lock lock = {0};
    return build_lock_acquire(symbols, &(struct build_id){0}, cancelled, &lock, err) &&
           list_due_wishes(&search, targets, count, err) && (!search.targets.len || run_search(&search, err));
}
