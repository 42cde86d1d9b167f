#include "daemon/state_folder.h"

#include "lib/base/folder.h"
#include "lib/base/state_layout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

/* The folder itself stays, as a full disk might not let it be made again. */
static bool empty_scratch(const char *dir, struct err *err) {
    SCOPED(folder_listing_deinit) struct folder_listing listing = {0};
    char scratch[PATH_MAX], path[PATH_MAX];
    if (!path_format(scratch, err, "%s/" STATE_SCRATCH, dir) || !file_make_folders(scratch, STATE_FOLDER_MODE, err) ||
        !folder_list(scratch, &listing, err))
        return false;
    for (size_t i = 0; i < listing.names.len; i++)
        if (path_format(path, err, "%s/%s", scratch, listing.names.at[i]))
            folder_remove(path);
    return true;
}

bool state_folder_lock(const char *dir, int *lock_fd, struct err *err) {
    char path[PATH_MAX];
    if (!file_make_folders(dir, STATE_FOLDER_MODE, err) || !path_format(path, err, "%s/" STATE_LOCK, dir))
        return false;
    SCOPED(fd_scoped) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return err_errno(err, "cannot open %s", path);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? err_set(err, ERR_UNAVAILABLE, "the state folder %s is in use by another memprofd", dir)
                   : err_errno(err, "cannot lock %s", path);
    if (!empty_scratch(dir, err))
        return false;
    *lock_fd = fd;
    fd = -1;
    return true;
}

bool state_folder_spool(const char *dir, FILE **out, struct err *err) {
    char path[PATH_MAX];
    if (!path_format(path, err, "%s/" STATE_SCRATCH "/spool-XXXXXX", dir))
        return false;
    SCOPED(fd_scoped) int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path) != 0 || !(*out = fdopen(fd, "w+")))
        return err_errno(err, "cannot make a spool file in %s", dir);
    fd = -1;
    return true;
}
