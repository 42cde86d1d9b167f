#include "lib/base/tar.h"

#include "lib/base/cancel.h"
#include "lib/base/folder.h"

#include <assert.h>
#include <sys/stat.h>

enum { BLOCK_BYTES = 512, COPY_BYTES = 64 << 10 };

struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], kind, link[100];
    char magic[6], version[2], user[32], group[32], major[8], minor[8], prefix[155], padding[12];
};

static_assert(sizeof(struct tar_header) == BLOCK_BYTES, "a header is one block");

static const char zeroes[2 * BLOCK_BYTES];

/* In octal, or where that does not fit, as for a file of 8 GiB, in base 256. */
static void put_number(char *field, size_t width, uint64_t value) {
    if (value >> (3 * (width - 1)) == 0) {
        for (size_t i = width - 1; i-- > 0; value >>= 3)
            field[i] = (char)('0' + (value & 7));
        return;
    }
    for (size_t i = width; i-- > 0; value >>= 8)
        field[i] = (char)value;
    field[0] = (char)0x80;
}

static bool write_header(struct tar *tar, const char *name, const struct stat *status, struct err *err) {
    bool folder = S_ISDIR(status->st_mode);
    struct tar_header header = {.kind = folder ? '5' : '0', .magic = "ustar", .version = {'0', '0'}};
    const char *base = path_base(name);
    size_t prefix_len = base > name ? (size_t)(base - name) - 1 : 0;
    if (strlen(base) > sizeof header.name || prefix_len > sizeof header.prefix)
        return err_set(err, ERR_LIMIT, "the name %s is too long for a tar file", name);
    memcpy(header.name, base, strlen(base));
    memcpy(header.prefix, name, prefix_len);
    put_number(header.mode, sizeof header.mode, folder ? S_IRWXU : S_IRUSR | S_IWUSR);
    put_number(header.uid, sizeof header.uid, status->st_uid);
    put_number(header.gid, sizeof header.gid, status->st_gid);
    put_number(header.size, sizeof header.size, folder ? 0 : (uint64_t)status->st_size);
    put_number(header.mtime, sizeof header.mtime, (uint64_t)status->st_mtime);
    memset(header.checksum, ' ', sizeof header.checksum);
    uint64_t sum = 0;
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    memset(header.checksum, 0, sizeof header.checksum);
    put_number(header.checksum, sizeof header.checksum, sum);
    fwrite(&header, sizeof header, 1, tar->out);
    return true;
}

static bool write_content(struct tar *tar, const char *path, uint64_t size, struct err *err) {
    SCOPED(stream_scoped) FILE *in = fopen(path, "re");
    if (!in)
        return err_errno(err, "cannot open %s", path);
    char piece[COPY_BYTES];
    for (uint64_t left = size, len; left > 0; left -= len) {
        len = left < sizeof piece ? left : sizeof piece;
        if (!not_cancelled(tar->cancelled, err))
            return false;
        if (fread(piece, len, 1, in) != 1)
            return err_set(err, ERR_IO, "cannot read all of %s", path);
        if (fwrite(piece, len, 1, tar->out) != 1)
            return err_errno(err, "cannot write the archive");
    }
    fwrite(zeroes, 1, -size % BLOCK_BYTES, tar->out);
    tar->files++;
    tar->content_bytes += size;
    return true;
}

static bool write_folder(struct tar *tar, const char *folder, size_t root_len, struct err *err) {
    SCOPED(folder_listing_deinit) struct folder_listing listing = {0};
    if (!folder_list(folder, &listing, err))
        return false;
    for (size_t i = 0; i < listing.names.len; i++) {
        char path[PATH_MAX];
        struct stat status;
        if (!path_format(path, err, "%s/%s", folder, listing.names.at[i]))
            return false;
        if (stat(path, &status) != 0)
            return err_errno(err, "cannot read %s", path);
        if (!write_header(tar, path + root_len + 1, &status, err) ||
            !(S_ISDIR(status.st_mode) ? write_folder(tar, path, root_len, err)
                                      : write_content(tar, path, (uint64_t)status.st_size, err)))
            return false;
    }
    return true;
}

bool tar_write(struct tar *tar, const char *folder, struct err *err) {
    if (!write_folder(tar, folder, strlen(folder), err))
        return false;
    fwrite(zeroes, sizeof zeroes, 1, tar->out);
    return file_flush(tar->out, "the archive", err);
}
