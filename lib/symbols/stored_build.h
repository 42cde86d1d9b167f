/* What is held for one build id. On disk it is a folder named after the id:
 *
 *     HASH.elf   the program, the separate debug file and the parts, which never change
 *     index      which of them is which; replacing it is what commits a change
 *     frames     the cache of batch.h
 *     calls      the cache of call_table.h
 */
#pragma once

#include "lib/base/file.h"
#include "lib/symbols/job.h"

#define STORED_BUILD_INDEX "index"
#define STORED_BUILD_CACHE "frames"
#define STORED_BUILD_CALLS "calls"

/* A separate debug file has the DWARF but no true file offsets, so the best file of each kind is kept. */
enum role { ROLE_PROGRAM, ROLE_DEBUG, ROLE_COUNT };

struct stored_file {
    enum symbol_quality quality; /* SYMBOLS_NONE: there is no such file */
    uint64_t content;            /* its hash */
    const char *name;            /* for people */
    char path[PATH_MAX];         /* "" if there is none */
};

/* Strings are borrowed, from `index` if it was loaded. A zeroed one can only be ended. */
struct stored_build {
    char folder[PATH_MAX]; /* "" for the user's own files, which are used in place */
    struct stored_file files[ROLE_COUNT];
    /* The rest describes the best file. */
    bool has_dwarf;
    const char *damage; /* what is wrong with it, or "" */
    struct part_list parts;
    uint64_t stamp; /* changes with anything that may change a frame */
    struct file_content index;
};

void stored_build_deinit(struct stored_build *build);
/* Holding nothing is no failure. A damaged index gives ERR_DAMAGED, and leaves *out holding nothing. The caller ends
 * *out even after a failure. */
bool stored_build_load(const char *dir, const struct build_id *build_id, struct stored_build *out, struct err *err);
/* Commits it durably. */
bool stored_build_save(const struct stored_build *build, struct err *err);
/* Deletes the files in its folder that it does not name, and the folder if it holds nothing. */
bool stored_build_sweep(const struct stored_build *build, struct err *err);
bool stored_build_file_path(const struct stored_build *build, uint64_t content, char out[static PATH_MAX],
                            struct err *err);

/* A debug file is held only while it is better than the program. */
static inline enum role stored_build_best(const struct stored_build *build) {
    return build->files[ROLE_DEBUG].quality ? ROLE_DEBUG : ROLE_PROGRAM;
}

enum symbol_quality stored_build_quality(const struct stored_build *build);
/* The program's name, else the debug file's; NULL if nothing is held. */
const char *stored_build_name(const struct stored_build *build);
/* Appends why frames are missing, if anything is wrong, and in any case a NUL that len does not count. */
void stored_build_explain(const struct stored_build *build, struct buf *out);
/* A job on its files, which borrows from it. */
struct job stored_build_job(const struct stored_build *build, enum job_kind kind);

/* Reads a file from its start and gives its hash, which is never 0. Writes it to `copy` too, unless that is NULL. */
bool stored_file_hash(int fd, FILE *copy, uint64_t *content, struct err *err);
