/* The snapshots of one service in one format, in the snapshot folder:
 *
 *     SERVICE.memprof                       the latest, a hard link to the newest of these
 *     history/SERVICE/000042.memprof        one that is kept
 *     history/SERVICE/000042.memprof.json   its manifest, written last: without it the snapshot does not count
 *
 * While the hook has yet to succeed for the latest, history/SERVICE/.hook-due.memprof exists.
 * SERVICE is spelled by service_file_name().
 * Numbers give the order, so a step of the clock cannot confuse it. Thread: any number of readers, and one writer. */
#pragma once

#include "lib/base/folder.h"
#include "lib/base/json.h"

#define HISTORY_FOLDER "history"

struct snapshot_format {
    const char *name, *suffix, *media_type;
};

enum { SNAPSHOT_MEMPROF, SNAPSHOT_PPROF, SNAPSHOT_FORMATS };
extern const struct snapshot_format snapshot_formats[SNAPSHOT_FORMATS];
extern const char *const snapshot_format_names[SNAPSHOT_FORMATS + 1]; /* ends with NULL */

/* A zeroed one is empty. */
struct history {
    const struct snapshot_format *format;
    char latest[PATH_MAX], folder[PATH_MAX];
    VEC(uint64_t) numbers; /* oldest first */
};

/* *out starts zeroed, and the caller ends it even after a failure. */
bool history_read(const char *snapshot_dir, const char *service, const struct snapshot_format *format,
                  struct history *out, struct err *err);
void history_deinit(struct history *history);
/* The path of a snapshot, and of its manifest. */
bool history_path(const struct history *history, uint64_t number, char out[static PATH_MAX], struct err *err);
bool history_manifest_path(const struct history *history, uint64_t number, char out[static PATH_MAX], struct err *err);
/* The caller owns *out. ERR_NOT_FOUND if it has been dropped meanwhile. */
bool history_manifest(const struct history *history, uint64_t number, json_t **out, struct err *err);
/* Reads a snapshot, and refuses one that does not match its manifest's checksum. The caller ends *out even then. */
bool history_load(const struct history *history, uint64_t number, const json_t *manifest, struct file_content *out,
                  struct err *err);
bool history_hook_path(const struct history *history, char out[static PATH_MAX], struct err *err);
/* The number of the one that is published as the latest, or 0. It is not the newest if publishing that failed. */
uint64_t history_published(const struct history *history);

static inline uint64_t history_newest(const struct history *history) {
    return history->numbers.len ? history->numbers.at[history->numbers.len - 1] : 0;
}
