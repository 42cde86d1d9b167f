/* The files that FILE|DIR operands stand for. A zeroed list is empty and ready. */
#pragma once

#include "lib/base/intern.h"

#include <sys/stat.h>

struct listed_file {
    const char *path;
    uint64_t size;  /* 0 unless it is a regular file */
    bool in_folder; /* found in a folder, not named by the user */
};

struct file_list {
    VEC(struct listed_file) files;
    struct string_set paths;
    struct stat passed_over; /* a file or folder that the folders do not stand for, if set */
};

void file_list_deinit(struct file_list *list);
/* Adds the path as it is, even if it is "-" or does not exist; but for a folder, the regular files in and below it, in
 * natural order of their names (9 before 10), without those whose names start with a dot. A path is listed once. */
bool file_list_add(struct file_list *list, const char *path, struct err *err);
