#include "lib/symbols/symbols.h"

#include "lib/base/times.h"
#include "lib/symbols/elf_file.h"
#include "lib/symbols/state.h"

#include <dirent.h>

enum { CANCEL_CHECK_MS = 50 };

/* Attempts that keep failing take at most a twentieth of the time, until the longest pause is reached. */
enum { PAUSE_PER_ATTEMPT = 20 };
#define SHORTEST_PAUSE_MS (2 * SECOND_MS)
#define LONGEST_PAUSE_MS (10 * MINUTE_MS)

void symbols_settings_deinit(struct symbols_settings *settings) {
    vec_deinit(&settings->search_paths);
    string_set_deinit(&settings->strings);
}

static bool settings_add_path(struct symbols_settings *settings, const char *path, struct err *err) {
    return string_set_keep(&settings->strings, &path, err) &&
           (vec_push(&settings->search_paths, path) || err_nomem(err));
}

bool symbols_configure(struct symbols *symbols, const struct symbols_options *options, struct err *err) {
    SCOPED(symbols_settings_deinit) struct symbols_settings settings = {
        .debuginfod_urls = options->debuginfod_urls ? options->debuginfod_urls : "",
        .timeout_ms = options->timeout_ms ? options->timeout_ms : SYMBOLS_DEFAULT_TIMEOUT_MS,
        .memory_bytes = options->memory_bytes ? options->memory_bytes : SYMBOLS_DEFAULT_MEMORY_BYTES,
    };
    if (!string_set_keep(&settings.strings, &settings.debuginfod_urls, err))
        return false;
    for (const char *const *path = options->search_paths; path && *path; path++)
        if (!settings_add_path(&settings, *path, err))
            return false;
    pthread_mutex_lock(&symbols->lock);
    struct symbols_settings old = symbols->settings;
    symbols->settings = settings;
    if (symbols->backoffs.len || (old.debuginfod_urls && (settings.search_paths.len || settings.debuginfod_urls[0])))
        atomic_fetch_add(&symbols->generation, 1);
    symbols->backoffs.len = 0;
    pthread_mutex_unlock(&symbols->lock);
    settings = old;
    return true;
}

bool symbols_copy_settings(struct symbols *symbols, struct symbols_settings *out, struct err *err) {
    pthread_mutex_lock(&symbols->lock);
    const struct symbols_settings *now = &symbols->settings;
    *out = (struct symbols_settings){
        .debuginfod_urls = now->debuginfod_urls, .timeout_ms = now->timeout_ms, .memory_bytes = now->memory_bytes};
    bool ok = string_set_keep(&out->strings, &out->debuginfod_urls, err);
    for (size_t i = 0; ok && i < now->search_paths.len; i++)
        ok = settings_add_path(out, now->search_paths.at[i], err);
    pthread_mutex_unlock(&symbols->lock);
    return ok;
}

void symbols_limit(struct symbols *symbols, struct job *job) {
    pthread_mutex_lock(&symbols->lock);
    job->timeout_ms = symbols->settings.timeout_ms;
    job->memory_bytes = symbols->settings.memory_bytes;
    pthread_mutex_unlock(&symbols->lock);
}

static int compare_build_ids(const void *a, const void *b) {
    return build_id_compare(a, b);
}

bool symbols_list_folders(struct symbols *symbols, struct build_id **out, size_t *count, struct err *err) {
    SCOPED(vec_scoped) VEC(struct build_id) ids = {0};
    DIR *folder = symbols->dir ? opendir(symbols->dir) : NULL;
    if (symbols->dir && !folder)
        return err_errno(err, "cannot list %s", symbols->dir);
    bool ok = true;
    for (const struct dirent *entry; ok && folder && (entry = readdir(folder));) {
        struct build_id id;
        struct err other_name;
        ok = !build_id_parse(entry->d_name, &id, &other_name) || vec_push(&ids, id) || err_nomem(err);
    }
    if (folder)
        closedir(folder);
    if (!ok)
        return false;
    if (ids.len)
        qsort(ids.at, ids.len, sizeof *ids.at, compare_build_ids);
    *out = ids.at;
    *count = ids.len;
    ids.at = NULL;
    return true;
}

/* Removes what a crash in the middle of a change left behind. Files behind a damaged index stay. */
static bool tidy_up(struct symbols *symbols, struct err *err) {
    SCOPED(free_scoped) struct build_id *ids = NULL;
    size_t count;
    if (!symbols_list_folders(symbols, &ids, &count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        SCOPED(stored_build_deinit) struct stored_build build = {0};
        struct err left_for_later;
        if (stored_build_load(symbols->dir, &ids[i], &build, &left_for_later))
            stored_build_sweep(&build, &left_for_later);
    }
    return true;
}

static bool open_folder(struct symbols *symbols, const char *dir, struct err *err) {
    symbols->dir = strdup(dir);
    return (symbols->dir || err_nomem(err)) && file_make_folders(dir, 0777, err) && tidy_up(symbols, err);
}

bool symbols_open(const struct symbols_options *options, struct symbols **out, struct err *err) {
    struct symbols *symbols = malloc(sizeof *symbols);
    if (!symbols)
        return err_nomem(err);
    *symbols = (struct symbols){.lock = PTHREAD_MUTEX_INITIALIZER, .build_unlocked = PTHREAD_COND_INITIALIZER};
    if (!symbols_configure(symbols, options, err) || (options->dir && !open_folder(symbols, options->dir, err))) {
        symbols_close(symbols);
        return false;
    }
    *out = symbols;
    return true;
}

void symbols_close(struct symbols *symbols) {
    if (!symbols)
        return;
    symbols_settings_deinit(&symbols->settings);
    vec_deinit(&symbols->backoffs);
    vec_deinit(&symbols->own_files);
    string_set_deinit(&symbols->own_strings);
    free(symbols->dir);
    free(symbols);
}

static bool is_claimed(const struct symbols *symbols, const struct build_id *build_id) {
    const struct build_lock *lock = symbols->build_locks;
    while (lock && build_id_compare(&lock->build_id, build_id) != 0)
        lock = lock->next;
    return lock;
}

bool build_lock_acquire(struct symbols *symbols, const struct build_id *build_id, const atomic_bool *cancelled,
                        struct build_lock *lock, struct err *err) {
    pthread_mutex_lock(&symbols->lock);
    bool given_up;
    while (!(given_up = cancelled && atomic_load(cancelled)) && is_claimed(symbols, build_id))
        time_wait(&symbols->build_unlocked, &symbols->lock, time_monotonic_ms() + CANCEL_CHECK_MS);
    if (!given_up) {
        *lock = (struct build_lock){symbols, *build_id, symbols->build_locks};
        symbols->build_locks = lock;
    }
    pthread_mutex_unlock(&symbols->lock);
    return !given_up || err_set(err, ERR_CANCELLED, "symbolizing was cancelled");
}

void build_lock_release(struct build_lock *lock) {
    struct symbols *symbols = lock->symbols;
    if (!symbols)
        return;
    pthread_mutex_lock(&symbols->lock);
    struct build_lock **link = &symbols->build_locks;
    while (*link != lock)
        link = &(*link)->next;
    *link = lock->next;
    pthread_cond_broadcast(&symbols->build_unlocked);
    pthread_mutex_unlock(&symbols->lock);
    lock->symbols = NULL;
}

static struct backoff *find_backoff(struct symbols *symbols, const struct build_id *build_id, enum backoff_kind kind) {
    for (size_t i = 0; i < symbols->backoffs.len; i++) {
        struct backoff *backoff = &symbols->backoffs.at[i];
        if (backoff->kind == kind && build_id_compare(&backoff->build_id, build_id) == 0)
            return backoff;
    }
    return NULL;
}

static void drop_backoff(struct symbols *symbols, struct backoff *backoff) {
    *backoff = symbols->backoffs.at[--symbols->backoffs.len];
}

bool backoff_is_active(struct symbols *symbols, const struct build_id *build_id, enum backoff_kind kind,
                       char problem[PROBLEM_MAX_BYTES]) {
    pthread_mutex_lock(&symbols->lock);
    const struct backoff *backoff = find_backoff(symbols, build_id, kind);
    bool stands = backoff && time_monotonic_ms() < backoff->retry_at_ms;
    if (stands && problem)
        memcpy(problem, backoff->problem, PROBLEM_MAX_BYTES);
    pthread_mutex_unlock(&symbols->lock);
    return stands;
}

bool backoff_start(struct symbols *symbols, const struct build_id *build_id, enum backoff_kind kind, int64_t took_ms,
                   const char *problem, struct err *err) {
    int64_t now_ms = time_monotonic_ms(), pause_ms = SHORTEST_PAUSE_MS + (took_ms * PAUSE_PER_ATTEMPT);
    pthread_mutex_lock(&symbols->lock);
    for (size_t i = symbols->backoffs.len; i-- > 0;)
        if (symbols->backoffs.at[i].retry_at_ms + LONGEST_PAUSE_MS < now_ms)
            drop_backoff(symbols, &symbols->backoffs.at[i]);
    struct backoff *earlier = find_backoff(symbols, build_id, kind);
    if (earlier) {
        pause_ms = pause_ms > 2 * earlier->pause_ms ? pause_ms : 2 * earlier->pause_ms;
        drop_backoff(symbols, earlier);
    }
    pause_ms = pause_ms < LONGEST_PAUSE_MS ? pause_ms : LONGEST_PAUSE_MS;
    struct backoff backoff = {*build_id, kind, pause_ms, now_ms + pause_ms, ""};
    snprintf(backoff.problem, sizeof backoff.problem, "%s", problem);
    bool ok = vec_push(&symbols->backoffs, backoff);
    pthread_mutex_unlock(&symbols->lock);
    return ok || err_nomem(err);
}

void symbols_changed(struct symbols *symbols, const struct build_id *build_id) {
    pthread_mutex_lock(&symbols->lock);
    struct backoff *backoff = find_backoff(symbols, build_id, BACKOFF_DWARF);
    if (backoff)
        drop_backoff(symbols, backoff);
    pthread_mutex_unlock(&symbols->lock);
    atomic_fetch_add(&symbols->generation, 1);
}

uint64_t symbols_generation(struct symbols *symbols) {
    return atomic_load(&symbols->generation);
}

static void load_own_files(struct symbols *symbols, const struct build_id *build_id, struct stored_build *out) {
    pthread_mutex_lock(&symbols->lock);
    for (size_t i = 0; i < symbols->own_files.len; i++) {
        const struct own_file *own = &symbols->own_files.at[i];
        struct stored_file *file = &out->files[own->role];
        if (build_id_compare(&own->build_id, build_id) == 0 && own->quality > file->quality) {
            *file = (struct stored_file){.quality = own->quality, .name = own->name};
            snprintf(file->path, sizeof file->path, "%s", own->path);
        }
    }
    pthread_mutex_unlock(&symbols->lock);
    if (out->files[ROLE_DEBUG].quality <= out->files[ROLE_PROGRAM].quality)
        out->files[ROLE_DEBUG] = (struct stored_file){.name = ""};
    out->has_dwarf = stored_build_quality(out) == SYMBOLS_DWARF;
}

bool symbols_load(struct symbols *symbols, const struct build_id *build_id, struct stored_build *out, struct err *err) {
    if (!stored_build_load(NULL, build_id, out, err))
        return false;
    load_own_files(symbols, build_id, out);
    return stored_build_quality(out) || stored_build_load(symbols->dir, build_id, out, err) ||
           err->cause == ERR_DAMAGED;
}

bool symbols_match_names(struct symbols *symbols, struct sought_file *files, size_t count, struct err *err) {
    SCOPED(free_scoped) struct build_id *stored = NULL;
    SCOPED(vec_scoped) VEC(struct build_id) own = {0};
    size_t stored_count;
    if (!count)
        return true;
    if (!symbols_list_folders(symbols, &stored, &stored_count, err))
        return false;
    pthread_mutex_lock(&symbols->lock);
    bool ok = vec_reserve(&own, symbols->own_files.len);
    for (size_t i = 0; ok && i < symbols->own_files.len; i++)
        own.at[own.len++] = symbols->own_files.at[i].build_id;
    pthread_mutex_unlock(&symbols->lock);
    if (!ok)
        return err_nomem(err);
    for (size_t i = 0; i < own.len + stored_count; i++) {
        SCOPED(stored_build_deinit) struct stored_build build = {0};
        const struct build_id *id = i < own.len ? &own.at[i] : &stored[i - own.len];
        if (!symbols_load(symbols, id, &build, err))
            return false;
        const struct stored_file *program = &build.files[ROLE_PROGRAM];
        for (size_t k = 0; program->quality && k < count; k++)
            sought_file_try(&files[k], program->path, program->name, id, stored_build_quality(&build));
    }
    return true;
}

static bool add_own_file(struct symbols *symbols, const char *path, const struct elf_file *file, struct err *err) {
    char real[PATH_MAX]; /* parts lie beside the file, not beside a link to it */
    if (!realpath(path, real))
        return err_errno(err, "cannot open %s", path);
    struct own_file own = {file->build_id, file->has_code ? ROLE_PROGRAM : ROLE_DEBUG, file->quality, real,
                           path_base(path)};
    pthread_mutex_lock(&symbols->lock);
    bool ok = string_set_keep(&symbols->own_strings, &own.path, err) &&
              string_set_keep(&symbols->own_strings, &own.name, err) &&
              (vec_push(&symbols->own_files, own) || err_nomem(err));
    pthread_mutex_unlock(&symbols->lock);
    return ok;
}

bool symbols_use_file(struct symbols *symbols, const char *path, struct symbols_added *out, struct err *err) {
    struct elf_file file, debug;
    char debug_path[PATH_MAX];
    if (!elf_file_read_binary(path, &file, err))
        return false;
    enum symbol_quality before = symbols_quality_for_offsets(symbols, &file.build_id);
    enum symbol_quality before_any = symbols_quality(symbols, &file.build_id);
    if (!add_own_file(symbols, path, &file, err) ||
        (elf_file_find_debug(path, &file, debug_path, &debug) && !add_own_file(symbols, debug_path, &debug, err)))
        return false;
    symbols_changed(symbols, &file.build_id);
    enum symbol_quality now = symbols_quality(symbols, &file.build_id);
    *out = (struct symbols_added){file.build_id, now, now > before_any || (file.has_code && !before)};
    return true;
}

static enum symbol_quality quality_of(struct symbols *symbols, const struct build_id *build_id, bool needs_program) {
    SCOPED(stored_build_deinit) struct stored_build build = {0};
    struct err unreadable; /* the sender is then asked for the file again, which is the remedy */
    if (!symbols_load(symbols, build_id, &build, &unreadable) || (needs_program && !build.files[ROLE_PROGRAM].quality))
        return SYMBOLS_NONE;
    return stored_build_quality(&build);
}

enum symbol_quality symbols_quality(struct symbols *symbols, const struct build_id *build_id) {
    return quality_of(symbols, build_id, false);
}

enum symbol_quality symbols_quality_for_offsets(struct symbols *symbols, const struct build_id *build_id) {
    return quality_of(symbols, build_id, true);
}

bool symbols_remove(struct symbols *symbols, const struct build_id *build_ids, size_t count, struct err *err) {
    for (size_t i = 0; symbols->dir && i < count; i++) {
        SCOPED(build_lock_release) struct build_lock lock = {0};
        SCOPED(stored_build_deinit) struct stored_build nothing = {0};
        if (!build_ids[i].len)
            continue;
        if (!build_lock_acquire(symbols, &build_ids[i], NULL, &lock, err) ||
            !path_format(nothing.folder, err, "%s/%s", symbols->dir, text_of_build_id(&build_ids[i]).s))
            return false;
        bool removed = stored_build_sweep(&nothing, err);
        symbols_changed(symbols, &build_ids[i]);
        if (!removed)
            return false;
    }
    return true;
}
