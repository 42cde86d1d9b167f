/* What is held for one build id. On disk it is a folder named after the id:
 *
 *     HASH.elf   the program, the separate debug file and the parts, which never change
 *     index      which of them is which; replacing it is what commits a change
 *     frames     the cache of batch.h
 */
#pragma once

#include "lib/base/file.h"
#include "lib/symbols/job.h"

#define HOLDING_INDEX "index"
#define HOLDING_CACHE "frames"

/* A separate debug file has the DWARF but no true file offsets, so the best file of each kind is kept. */
enum role { ROLE_PROGRAM, ROLE_DEBUG, ROLE_COUNT };

struct held_file {
    enum symbol_quality quality; /* SYMBOLS_NONE: there is no such file */
    uint64_t content;            /* its hash */
    const char *name;            /* for people */
    char path[PATH_MAX];         /* "" if there is none */
};

/* Strings are borrowed, from `index` if it was loaded. A zeroed one can only be ended. */
struct holding {
    char folder[PATH_MAX]; /* "" for the user's own files, which are used in place */
    struct held_file files[ROLE_COUNT];
    /* The rest describes the best file. */
    bool has_dwarf;
    const char *damage; /* what is wrong with it, or "" */
    struct part_list parts;
    uint64_t stamp; /* changes with anything that may change a frame */
    struct file_content index;
};

void holding_deinit(struct holding *holding);
/* Holding nothing is no failure. A damaged index gives ERR_DAMAGED, and leaves *out holding nothing. The caller ends
 * *out even after a failure. */
bool holding_load(const char *dir, const struct build_id *build_id, struct holding *out, struct err *err);
/* Commits it durably. */
bool holding_save(const struct holding *holding, struct err *err);
/* Deletes the files in its folder that it does not name, and the folder if it holds nothing. */
bool holding_sweep(const struct holding *holding, struct err *err);
bool holding_file_path(const struct holding *holding, uint64_t content, char out[static PATH_MAX], struct err *err);

/* A debug file is held only while it is better than the program. */
static inline enum role holding_best(const struct holding *holding) {
    return holding->files[ROLE_DEBUG].quality ? ROLE_DEBUG : ROLE_PROGRAM;
}

enum symbol_quality holding_quality(const struct holding *holding);
/* The program's name, else the debug file's; NULL if nothing is held. */
const char *holding_name(const struct holding *holding);
/* Appends why frames are missing, if anything is wrong, and in any case a NUL that len does not count. */
void holding_explain(const struct holding *holding, struct buf *out);
/* A job on its files, which borrows from it. */
struct job holding_job(const struct holding *holding, enum job_kind kind);

/* Reads a file from its start and gives its hash, which is never 0. Writes it to `copy` too, unless that is NULL. */
bool held_file_hash(int fd, FILE *copy, uint64_t *content, struct err *err);
