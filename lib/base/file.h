/* Reading whole files and replacing them atomically. Errors name the path. */
#pragma once

#include "lib/base/cursor.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

/* A file's whole content: mapped if it is a regular file, else read to its end. A zeroed one is empty. */
struct file_content {
    struct bytes bytes;
    bool mapped;
};

/* "-" is standard input. */
bool file_load(const char *path, struct file_content *out, struct err *err);
bool file_load_fd(int fd, const char *name, struct file_content *out, struct err *err);
void file_content_deinit(struct file_content *content);
/* For one who reads it from start to end: keeps what lies before `offset` from counting as the process's memory. It
 * can still be read. *done starts at 0. */
void file_content_forget(const struct file_content *content, size_t *done, size_t offset);

/* A regular file in memory that has these bytes, to be read from its start. The caller closes *fd even after a failure.
 */
bool file_in_memory(struct bytes content, int *fd, struct err *err);

/* A file that appears under its name whole, synced, or not at all. A zeroed one is inactive. */
struct file_draft {
    FILE *stream;
    char path[PATH_MAX], temporary[PATH_MAX];
};

/* Drafts are named with this prefix, beside their target; a crash can leave one behind. */
#define FILE_DRAFT_PREFIX ".draft-"

bool file_draft_init(struct file_draft *draft, const char *path, struct err *err);
/* Syncs the file, renames it and syncs its folder. Reports any earlier write error on the stream. */
bool file_draft_commit(struct file_draft *draft, struct err *err);
/* Removes the draft unless it was committed. */
void file_draft_deinit(struct file_draft *draft);
bool file_replace(const char *path, struct bytes content, struct err *err);

/* Flushes the stream and reports any write that failed on it. */
bool file_flush(FILE *stream, const char *name, struct err *err);
bool file_sync_folder(const char *path, struct err *err);
/* Creates the folder and its missing parents. */
bool file_make_folders(const char *path, unsigned mode, struct err *err);

static inline bool file_is_same(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static inline bool file_is_unchanged(const struct stat *a, const struct stat *b) {
    return file_is_same(a, b) && a->st_size == b->st_size && a->st_ctim.tv_sec == b->st_ctim.tv_sec &&
           a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* Formats a path, refusing one that is too long. */
bool path_format(char out[static PATH_MAX], struct err *err, const char *fmt, ...) PRINTF_LIKE(3);
/* What follows the last slash. */
const char *path_base(const char *path);

/* For the start of a program. A standard descriptor that is closed keeps failing, but no file will get its number, and
 * with that the messages. */
void fd_reserve_standard(void);

/* For SCOPED on a descriptor (-1 is none) and on a stream (NULL is none). */
void fd_scoped(const int *fd);
void stream_scoped(FILE **stream);
/* Has the disk begin on what is written so far, so that a later sync waits less. It skips pipes and unnamed files. */
void file_start_writeback(FILE *stream);
