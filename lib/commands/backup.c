/* The store, the symbols and a collector's backlog as a tar file. The asker writes it, so nobody can make the daemon
 * write where they choose. */
#include "lib/base/folder.h"
#include "lib/base/state_layout.h"
#include "lib/base/tar.h"
#include "lib/cluster/spool.h"
#include "lib/commands/common/query.h"
#include "lib/symbols/inventory.h"

static bool copy_and_pack(const struct query *query, const char *copy, struct tar *tar, struct err *err) {
    char symbols[PATH_MAX], spool[PATH_MAX];
    /* The symbols last, so that they cover the profiles. */
    return store_backup(query->store, copy, err) && path_format(spool, err, "%s/" STATE_SPOOL, copy) &&
           (!query->spool || spool_backup(query->spool, spool, err)) &&
           path_format(symbols, err, "%s/" STATE_SYMBOLS, copy) && symbols_backup(query->symbols, symbols, err) &&
           tar_write(tar, copy, err);
}

static bool run_backup(const struct query *query, json_t *answer, struct err *err) {
    char copy[PATH_MAX];
    if (!path_format(copy, err, "%s/" STATE_SCRATCH "/backup-XXXXXX", query->state_dir))
        return false;
    if (!mkdtemp(copy))
        return err_errno(err, "cannot create the folder %s", copy);
    struct tar tar = {.out = query->body, .cancelled = query->cancelled};
    bool packed = copy_and_pack(query, copy, &tar, err);
    folder_remove(copy);
    return packed && json_put(answer, "files", json_of_u64(tar.files), err) &&
           json_put(answer, "bytes", json_of_u64(tar.content_bytes), err) &&
           json_put(answer, "media_type", json_string("application/x-tar"), err) &&
           json_put(answer, "file_name", json_string("memprofd-backup.tar"), err);
}

const struct query_command query_backup = {
    .name = "backup", .right = RIGHT_ADMIN, .gives_file = true, .run = run_backup};
