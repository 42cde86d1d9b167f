#include "tests/faults/support/disk.h"

#include "lib/base/buf.h"
#include "lib/base/file.h"
#include "lib/base/vec.h"
#include "tests/unit/support/check.h"

#include <sqlite3.h>
#include <sys/param.h>

enum { SECTOR_BYTES = 512, FILES_MAX = 4, LOST_ONE_IN = 64 };

/* A write within one sector; or, with len 0, a new size. */
struct change {
    size_t offset, len;
    uint8_t data[SECTOR_BYTES];
};

struct image {
    char name[NAME_MAX + 1];
    struct buf synced;
    VEC(struct change) changes;
    bool deleted; /* it counts as cut to nothing, which lasts once the folder is synced */
};

/* It follows the real VFS's own file. */
struct tracked {
    const sqlite3_io_methods *real;
    sqlite3_io_methods methods;
    struct image *image;
    bool syncs_folder; /* as the real one does at the first sync of a journal or log */
};

static struct {
    sqlite3_vfs vfs, *real;
    struct image images[FILES_MAX];
    void (*before_sync)(void);
} disk;

static struct tracked *tracked_of(sqlite3_file *file) {
    return (struct tracked *)((char *)file + disk.real->szOsFile);
}

static struct image *image_of(const char *path) {
    struct image *image = disk.images;
    while (image->name[0] && strcmp(image->name, path_base(path)) != 0)
        assert_true(++image < disk.images + FILES_MAX);
    snprintf(image->name, sizeof image->name, "%s", path_base(path));
    return image;
}

static void apply(const struct change *change, struct buf *content) {
    size_t end = change->offset + change->len;
    if (end > content->len) {
        uint8_t *hole = buf_room(content, end - content->len);
        assert_non_null(hole);
        memset(hole, 0, end - content->len);
    }
    content->len = change->len ? MAX(content->len, end) : end;
    if (change->len)
        memcpy(content->data + change->offset, change->data, change->len);
}

static void settle(struct image *image) {
    for (size_t i = 0; i < image->changes.len; i++)
        apply(&image->changes.at[i], &image->synced);
    image->changes.len = 0;
    image->deleted = false;
}

static void sync_folder(void) {
    for (size_t i = 0; i < FILES_MAX; i++)
        if (disk.images[i].deleted)
            settle(&disk.images[i]);
}

static int on_write(sqlite3_file *file, const void *data, int len, sqlite3_int64 offset) {
    for (size_t done = 0; done < (size_t)len;) {
        struct change change = {.offset = (size_t)offset + done};
        change.len = MIN((size_t)len - done, SECTOR_BYTES - (change.offset % SECTOR_BYTES));
        memcpy(change.data, (const uint8_t *)data + done, change.len);
        assert_true(vec_push(&tracked_of(file)->image->changes, change));
        done += change.len;
    }
    tracked_of(file)->image->deleted = false;
    return tracked_of(file)->real->xWrite(file, data, len, offset);
}

static int on_truncate(sqlite3_file *file, sqlite3_int64 size) {
    assert_true(vec_push(&tracked_of(file)->image->changes, (struct change){.offset = (size_t)size}));
    return tracked_of(file)->real->xTruncate(file, size);
}

static int on_sync(sqlite3_file *file, int flags) {
    struct tracked *tracked = tracked_of(file);
    disk.before_sync();
    settle(tracked->image);
    if (tracked->syncs_folder)
        sync_folder();
    tracked->syncs_folder = false;
    return tracked->real->xSync(file, flags);
}

static int on_open(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags, int *out_flags) {
    (void)vfs;
    int code = disk.real->xOpen(disk.real, path, file, flags, out_flags);
    if (code != SQLITE_OK || !path)
        return code;
    struct tracked *tracked = tracked_of(file);
    *tracked = (struct tracked){.real = file->pMethods,
                                .methods = *file->pMethods,
                                .image = image_of(path),
                                .syncs_folder = !(flags & SQLITE_OPEN_MAIN_DB)};
    tracked->methods.xWrite = on_write;
    tracked->methods.xTruncate = on_truncate;
    tracked->methods.xSync = on_sync;
    file->pMethods = &tracked->methods;
    return SQLITE_OK;
}

static int on_delete(sqlite3_vfs *vfs, const char *path, int syncs_folder) {
    (void)vfs;
    struct image *image = image_of(path);
    assert_true(vec_push(&image->changes, (struct change){0}));
    image->deleted = true;
    if (syncs_folder)
        sync_folder();
    return disk.real->xDelete(disk.real, path, syncs_folder);
}

void disk_start(void (*before_sync)(void)) {
    disk.before_sync = before_sync;
    disk.real = sqlite3_vfs_find(NULL);
    disk.vfs = *disk.real;
    disk.vfs.zName = DISK_VFS;
    disk.vfs.szOsFile += sizeof(struct tracked);
    disk.vfs.xOpen = on_open;
    disk.vfs.xDelete = on_delete;
    assert_int_equal(sqlite3_vfs_register(&disk.vfs, false), SQLITE_OK);
}

void disk_stop(void) {
    sqlite3_vfs_unregister(&disk.vfs);
    for (size_t i = 0; i < FILES_MAX; i++) {
        buf_deinit(&disk.images[i].synced);
        vec_deinit(&disk.images[i].changes);
    }
    memset(&disk, 0, sizeof disk);
}

static uint64_t cut_file(const struct image *image, const char *folder, enum survival survival, uint64_t *seed) {
    SCOPED(buf_deinit) struct buf content = {0};
    buf_append(&content, image->synced.data, image->synced.len);
    uint64_t lost = 0, first = survival == SURVIVE_FIRST ? random_below(seed, image->changes.len + 1) : 0;
    for (size_t i = 0; i < image->changes.len; i++) {
        if (survival >= SURVIVE_ANY ? random_below(seed, survival == SURVIVE_ANY ? 2 : LOST_ONE_IN) : i < first)
            apply(&image->changes.at[i], &content);
        else
            lost++;
    }
    char path[PATH_MAX];
    struct err err;
    assert_ok(path_format(path, &err, "%s/%s", folder, image->name) && file_replace(path, buf_bytes(&content), &err));
    return lost;
}

uint64_t disk_cut(const char *folder, enum survival survival, uint64_t *seed) {
    uint64_t lost = 0;
    for (size_t i = 0; i < FILES_MAX && disk.images[i].name[0]; i++)
        lost += cut_file(&disk.images[i], folder, survival, seed);
    return lost;
}
