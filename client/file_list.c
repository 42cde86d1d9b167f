#include "client/file_list.h"

#include "lib/base/file.h"

#include <errno.h>
#include <fts.h>

void file_list_deinit(struct file_list *list) {
    vec_deinit(&list->files);
    string_set_deinit(&list->paths);
}

static bool add_file(struct file_list *list, struct listed_file file, struct err *err) {
    size_t known = list->paths.items.len;
    return string_set_keep(&list->paths, &file.path, err) &&
           (list->paths.items.len == known || vec_push(&list->files, file) || err_nomem(err));
}

static int compare_names(const FTSENT **a, const FTSENT **b) {
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static bool add_entry(struct file_list *list, FTS *walk, FTSENT *entry, struct err *err) {
    bool has_status = entry->fts_info == FTS_F || entry->fts_info == FTS_D;
    if (entry->fts_level > FTS_ROOTLEVEL &&
        (entry->fts_name[0] == '.' || (has_status && file_is_same(entry->fts_statp, &list->passed_over))))
        return fts_set(walk, entry, FTS_SKIP) == 0 || err_errno(err, "cannot skip %s", entry->fts_path);
    if (entry->fts_info == FTS_F)
        return add_file(list, (struct listed_file){entry->fts_path, (uint64_t)entry->fts_statp->st_size, true}, err);
    bool unreadable = entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS;
    errno = entry->fts_errno;
    return !unreadable || errno == ENOENT || err_errno(err, "cannot read %s", entry->fts_path);
}

bool file_list_add(struct file_list *list, const char *path, struct err *err) {
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) != 0)
        return add_file(list, (struct listed_file){.path = path}, err);
    if (!S_ISDIR(status.st_mode))
        return add_file(list, (struct listed_file){.path = path, .size = (uint64_t)status.st_size}, err);
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, compare_names);
    if (!walk)
        return err_errno(err, "cannot read %s", path);
    bool ok = true;
    for (FTSENT *entry; ok && (entry = fts_read(walk));)
        ok = add_entry(list, walk, entry, err);
    ok = ok && (errno == 0 || err_errno(err, "cannot read %s", path));
    fts_close(walk);
    return ok;
}
