#include "lib/symbols/elf_walk.h"

#include <errno.h>
#include <fts.h>

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool visit_entry(const FTSENT *entry, elf_walk_fn *visit, void *context, struct err *err) {
    struct elf_file file;
    if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
        errno = entry->fts_errno;
        err_fill_errno(err, "cannot read %s", entry->fts_path);
    } else if (entry->fts_info != FTS_F) {
        return true;
    } else if (elf_file_read_path(entry->fts_path, &file, err)) {
        return visit(context, entry->fts_path, &file, err);
    }
    return err->cause == ERR_UNSUPPORTED || (err->cause != ERR_NOMEM && visit(context, entry->fts_path, NULL, err));
}

bool elf_walk(const char *folder, const atomic_bool *cancelled, elf_walk_fn *visit, void *context, struct err *err) {
    FTS *walk = fts_open((char *const[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    if (!walk)
        return err_errno(err, "cannot read %s", folder);
    bool ok = true;
    while (ok) {
        errno = 0;
        const FTSENT *entry = fts_read(walk);
        if (!entry) {
            ok = !errno || err_errno(err, "cannot read %s", folder);
            break;
        }
        ok = cancelled && atomic_load(cancelled) ? err_set(err, ERR_CANCELLED, "the search was cancelled")
                                                 : visit_entry(entry, visit, context, err);
    }
    fts_close(walk);
    return ok;
}
