#include "lib/symbols/inventory.h"

#include "lib/base/times.h"
#include "lib/symbols/elf_file.h"
#include "lib/symbols/state.h"
#include "lib/symbols/symbols.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

static void measure_folder(const char *path, struct symbols_row *row) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    struct stat status;
    struct err too_long;
    char file[PATH_MAX];
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!path_format(file, &too_long, "%s/%s", path, entry->d_name) || stat(file, &status) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        row->disk_bytes += (uint64_t)status.st_size;
        if (strcmp(entry->d_name, STORED_BUILD_INDEX) == 0)
            row->changed_ms = time_of_timespec(status.st_mtim);
    }
    closedir(folder);
}

bool symbols_find(struct symbols *symbols, const struct build_id *build_id, symbols_row_fn *visit, void *context,
                  struct err *err) {
    SCOPED(stored_build_deinit) struct stored_build build = {0};
    SCOPED(buf_deinit) struct buf problem = {0};
    if (!symbols_load(symbols, build_id, &build, err))
        return false;
    if (!stored_build_quality(&build))
        return true;
    stored_build_explain(&build, &problem);
    struct symbols_row row = {
        .build_id = *build_id,
        .name = stored_build_name(&build),
        .quality = stored_build_quality(&build),
        .problem = (const char *)problem.data,
        .has_program = build.files[ROLE_PROGRAM].quality != SYMBOLS_NONE,
        .changed_ms = time_now_ms(), /* if it cannot be told, nothing is to expire because of it */
        .parts = &build.parts,
    };
    measure_folder(build.folder, &row);
    return buf_ok(&problem, err) && visit(context, &row, err);
}

bool symbols_list(struct symbols *symbols, symbols_row_fn *visit, void *context, struct err *err) {
    SCOPED(free_scoped) struct build_id *ids = NULL;
    size_t count;
    if (!symbols_list_folders(symbols, &ids, &count, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!symbols_find(symbols, &ids[i], visit, context, err))
            return false;
    return true;
}

static bool visit_files(const struct stored_build *build, symbols_file_fn *visit, void *context, struct err *err) {
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        const struct stored_file *file = &build->files[role];
        if (file->quality && !visit(context, &(struct symbols_file){file->path, file->name, false}, err))
            return false;
    }
    SCOPED(key_set_deinit) struct key_set visited = {0}; /* one file can hold several units */
    for (size_t i = 0; i < build->parts.items.len; i++) {
        const struct part *part = &build->parts.items.at[i];
        char path[PATH_MAX];
        uint32_t id;
        if (!part->content || key_set_find(&visited, part->content) != ID_NONE)
            continue;
        if (!key_set_add(&visited, part->content, &id, err) ||
            !stored_build_file_path(build, part->content, path, err) ||
            !visit(context, &(struct symbols_file){path, path_base(part->name), true}, err))
            return false;
    }
    return true;
}

bool symbols_list_files(struct symbols *symbols, const struct build_id *build_id, symbols_file_fn *visit, void *context,
                        struct err *err) {
    SCOPED(build_lock_release) struct build_lock lock = {0};
    SCOPED(stored_build_deinit) struct stored_build build = {0};
    return build_lock_acquire(symbols, build_id, NULL, &lock, err) && symbols_load(symbols, build_id, &build, err) &&
           visit_files(&build, visit, context, err);
}

/* A copy rather than a link, so that the backup does not share a damaged block with the original. */
static bool copy_file(void *context, const struct symbols_file *file, struct err *err) {
    SCOPED(fd_scoped) int fd = -1;
    SCOPED(file_draft_deinit) struct file_draft copy = {0};
    char path[PATH_MAX];
    uint64_t content;
    return path_format(path, err, "%s/%s", (const char *)context, path_base(file->path)) &&
           elf_file_open(file->path, &fd, err) && file_draft_init(&copy, path, err) &&
           stored_file_hash(fd, copy.stream, &content, err) && file_draft_commit(&copy, err);
}

static bool back_up(struct symbols *symbols, const struct build_id *build_id, const char *dir, struct err *err) {
    SCOPED(build_lock_release) struct build_lock lock = {0};
    SCOPED(stored_build_deinit) struct stored_build build = {0};
    char folder[PATH_MAX];
    if (!build_lock_acquire(symbols, build_id, NULL, &lock, err) || !symbols_load(symbols, build_id, &build, err))
        return false;
    if (!stored_build_quality(&build))
        return true;
    if (!path_format(folder, err, "%s/%s", dir, text_of_build_id(build_id).s) ||
        !file_make_folders(folder, 0777, err) || !visit_files(&build, copy_file, folder, err))
        return false;
    memcpy(build.folder, folder, sizeof folder);
    return stored_build_save(&build, err);
}

bool symbols_backup(struct symbols *symbols, const char *dir, struct err *err) {
    SCOPED(free_scoped) struct build_id *ids = NULL;
    size_t count;
    if (!symbols_list_folders(symbols, &ids, &count, err) || !file_make_folders(dir, 0777, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!back_up(symbols, &ids[i], dir, err))
            return false;
    return file_sync_folder(dir, err);
}

struct verification {
    symbols_problem_fn *report;
    void *context;
};

static bool report_problem(const struct verification *verification, const struct err *err) {
    if (err->cause == ERR_NOMEM || err->cause == ERR_CANCELLED)
        return false;
    verification->report(verification->context, err->msg);
    return true;
}

static bool check_file(const struct symbols_file *file, struct err *err) {
    SCOPED(fd_scoped) int fd = -1;
    uint64_t content;
    if (!elf_file_open(file->path, &fd, err) || !stored_file_hash(fd, NULL, &content, err))
        return err_prefix(err, "the symbols of %s", file->name);
    return content == strtoull(path_base(file->path), NULL, 16) ||
           err_set(err, ERR_DAMAGED, "the symbols of %s: %s does not match its checksum", file->name, file->path);
}

static bool verify_file(void *context, const struct symbols_file *file, struct err *err) {
    return check_file(file, err) || report_problem(context, err);
}

bool symbols_verify(struct symbols *symbols, const atomic_bool *cancelled, symbols_problem_fn *report, void *context,
                    struct err *err) {
    SCOPED(free_scoped) struct build_id *ids = NULL;
    size_t count;
    struct verification verification = {report, context};
    if (!symbols_list_folders(symbols, &ids, &count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        SCOPED(build_lock_release) struct build_lock lock = {0};
        SCOPED(stored_build_deinit) struct stored_build build = {0};
        bool sound = build_lock_acquire(symbols, &ids[i], cancelled, &lock, err) &&
                     stored_build_load(symbols->dir, &ids[i], &build, err) &&
                     visit_files(&build, verify_file, &verification, err);
        if (!sound && !report_problem(&verification, err))
            return false;
    }
    return true;
}
