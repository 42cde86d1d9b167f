/* What the files of this folder share about a struct symbols. What is held lives on disk and is read when needed, so
 * memory does not grow with the number of builds. Thread: any. */
#pragma once

#include "lib/symbols/by_name.h"
#include "lib/symbols/stored_build.h"

#include <pthread.h>

/* Replaceable settings. A zeroed one is empty. */
struct symbols_settings {
    VEC(const char *) search_paths;
    const char *debuginfod_urls; /* "" for none */
    int64_t timeout_ms;
    uint64_t memory_bytes;
    struct string_set strings;
};

enum backoff_kind { BACKOFF_SEARCH, BACKOFF_DWARF };
enum { PROBLEM_MAX_BYTES = 256 };

/* Something slow that failed, and is not tried again for a while. */
struct backoff {
    struct build_id build_id;
    enum backoff_kind kind;
    int64_t pause_ms, retry_at_ms;
    char problem[PROBLEM_MAX_BYTES];
};

/* The right to change, or to read the files of, one build id. The empty id stands for searching. */
struct build_lock {
    struct symbols *symbols; /* NULL while it is not held */
    struct build_id build_id;
    struct build_lock *next;
};

/* One of the user's own files. */
struct own_file {
    struct build_id build_id;
    enum role role;
    enum symbol_quality quality;
    const char *path, *name;
};

struct symbols {
    char *dir;
    atomic_uint_least64_t generation;
    pthread_mutex_t lock; /* for all that follows; never held for long */
    pthread_cond_t build_unlocked;
    struct build_lock *build_locks;
    struct symbols_settings settings;
    VEC(struct backoff) backoffs;
    VEC(struct own_file) own_files;
    struct string_set own_strings;
};

/* Waits for its turn. *lock starts zeroed, and stays in place until build_lock_release(), which also serves SCOPED. */
bool build_lock_acquire(struct symbols *symbols, const struct build_id *build_id, const atomic_bool *cancelled,
                        struct build_lock *lock, struct err *err);
void build_lock_release(struct build_lock *lock);

/* The user's own files for the id, else those on disk; behind a damaged index, nothing. Without the lock the files that
 * it names may be gone at any time. The caller ends *out even after a failure. */
bool symbols_load(struct symbols *symbols, const struct build_id *build_id, struct stored_build *out, struct err *err);
/* The build ids that have a folder, in order. The caller frees *out. */
bool symbols_list_folders(struct symbols *symbols, struct build_id **out, size_t *count, struct err *err);
/* Gives the job the configured limits. */
void symbols_limit(struct symbols *symbols, struct job *job);
/* The caller ends *out even after a failure. */
bool symbols_copy_settings(struct symbols *symbols, struct symbols_settings *out, struct err *err);
void symbols_settings_deinit(struct symbols_settings *settings);

/* Whether it is too early to try again. Then it also gives the problem, unless `problem` is NULL. */
bool backoff_is_active(struct symbols *symbols, const struct build_id *build_id, enum backoff_kind kind,
                       char problem[PROBLEM_MAX_BYTES]);
/* The pause doubles each time, and is long compared with the time that the attempt took. */
bool backoff_start(struct symbols *symbols, const struct build_id *build_id, enum backoff_kind kind, int64_t took_ms,
                   const char *problem, struct err *err);
/* For a build id whose files have changed: raises the generation and lets its DWARF be tried again. */
void symbols_changed(struct symbols *symbols, const struct build_id *build_id);

/* Tries every program that is held on each of the files. */
bool symbols_match_names(struct symbols *symbols, struct sought_file *files, size_t count, struct err *err);

struct search_target {
    struct build_id build_id;
    bool needs_offsets;
    struct sought_file *by_name; /* unless NULL, `build_id` is made up, and only keys the pause between searches */
};

/* Looks in the configured places for what these build ids lack. Finding nothing is no failure. */
bool symbols_search(struct symbols *symbols, const struct search_target *targets, size_t count,
                    const atomic_bool *cancelled, struct err *err);
