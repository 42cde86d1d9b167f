#include "lib/base/installed.h"

#include "lib/base/file.h"

#include <child_folders.h>
#include <dlfcn.h>
#include <library_folders.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

/* The file that holds this code: the shared library, else the program. */
static bool find_self(char out[static PATH_MAX]) {
    static const char marker = 0;
    Dl_info info;
    struct link_map *map;
    bool in_library = dladdr1(&marker, &info, (void **)&map, RTLD_DL_LINKMAP) && *map->l_name;
    if (in_library)
        return realpath(map->l_name, out);
    return readlink("/proc/self/exe", out, PATH_MAX - 1) >= 0;
}

/* `folders` ends with NULL, and the relative ones start at our own file. A message names the `usual` one. */
static bool find(const char *name, const char *const *folders, const char *usual, int mode, char out[static PATH_MAX],
                 struct err *err) {
    char self[PATH_MAX] = "", folder[PATH_MAX];
    if (!find_self(self))
        return err_errno(err, "cannot find %s, as the path of the running program is unknown", name);
    int self_folder_len = (int)(path_base(self) - self);
    for (; *folders; folders++)
        if (path_format(out, err, "%.*s%s", **folders == '/' ? 0 : self_folder_len, self, *folders) &&
            realpath(out, folder) && path_format(out, err, "%s/%s", folder, name) && access(out, mode) == 0)
            return true;
    return err_set(err, ERR_IO, "cannot find %s in %.*s or in %s from there", name, self_folder_len, self, usual);
}

bool installed_find_program(const char *name, char out[static PATH_MAX], struct err *err) {
    return find(name, (const char *const[]){CHILD_FOLDERS, NULL}, CHILD_FOLDER_FROM_BIN, X_OK, out, err);
}

bool installed_find_library(const char *name, char out[static PATH_MAX], struct err *err) {
    return find(name, (const char *const[]){LIBRARY_FOLDERS, NULL}, LIBRARY_FOLDER_FROM_BIN, R_OK, out, err);
}
