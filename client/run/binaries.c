#include "client/run/binaries.h"

#include <unistd.h>

void binaries_deinit(struct binaries *binaries) {
    for (size_t i = 0; i < binaries->items.len; i++) {
        close(binaries->items.at[i].fd);
        free(binaries->items.at[i].path);
    }
    vec_deinit(&binaries->items);
}

struct kept_binary *binaries_find(const struct binaries *binaries, const struct build_id *build_id) {
    for (size_t i = 0; i < binaries->items.len; i++)
        if (build_id_compare(&binaries->items.at[i].build_id, build_id) == 0)
            return &binaries->items.at[i];
    return NULL;
}

bool binaries_keep(struct binaries *binaries, struct scraped *file, struct err *err) {
    if (file->is_part || binaries_find(binaries, &file->build_id))
        return true;
    char *path = strdup(file->path);
    if (!path || !vec_push(&binaries->items, (struct kept_binary){file->build_id, file->file, path, UPLOAD_UNASKED})) {
        free(path);
        return err_nomem(err);
    }
    file->file = -1;
    return true;
}

bool binary_ensure_path(struct kept_binary *binary, const char *scratch, struct err *err) {
    struct stat kept, named;
    if (fstat(binary->fd, &kept) == 0 && stat(binary->path, &named) == 0 && file_is_same(&kept, &named))
        return true;
    SCOPED(file_content_deinit) struct file_content content = {0};
    char folder[PATH_MAX], *copy;
    if (!path_format(folder, err, "%s/%s", scratch, text_of_build_id(&binary->build_id).s) ||
        !file_make_folders(folder, S_IRWXU, err) || !file_load_fd(binary->fd, binary->path, &content, err))
        return false;
    if (asprintf(&copy, "%s/%s", folder, path_base(binary->path)) < 0)
        return err_nomem(err);
    free(binary->path);
    binary->path = copy;
    return file_replace(copy, content.bytes, err);
}
