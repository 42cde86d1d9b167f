#include "lib/base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <unistd.h>

enum { WALK_DESCRIPTORS = 8 };

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool read_names(DIR *folder, const char *path, struct folder_listing *out, struct err *err) {
    for (const struct dirent *entry; errno = 0, (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        if (!string_set_keep(&out->strings, &name, err) || !vec_push(&out->names, name))
            return err_nomem(err);
    }
    return errno == 0 || err_errno(err, "cannot list %s", path);
}

bool folder_list(const char *path, struct folder_listing *out, struct err *err) {
    DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT || err_errno(err, "cannot list %s", path);
    bool complete = read_names(folder, path, out, err);
    closedir(folder);
    if (out->names.len > 0)
        qsort(out->names.at, out->names.len, sizeof *out->names.at, compare_names);
    return complete;
}

void folder_listing_deinit(struct folder_listing *listing) {
    vec_deinit(&listing->names);
    string_set_deinit(&listing->strings);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    remove(path);
    return 0;
}

void folder_remove(const char *path) {
    nftw(path, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
}

void folder_remove_drafts(const char *path) {
    SCOPED(folder_listing_deinit) struct folder_listing listing = {0};
    char draft[PATH_MAX];
    struct err ignored;
    folder_list(path, &listing, &ignored);
    for (size_t i = 0; i < listing.names.len; i++)
        if (strncmp(listing.names.at[i], FILE_DRAFT_PREFIX, strlen(FILE_DRAFT_PREFIX)) == 0 &&
            path_format(draft, &ignored, "%s/%s", path, listing.names.at[i]))
            unlink(draft);
}
