#include "lib/base/file.h"

#include "lib/base/buf.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 1 << 16 };

static bool read_to_end(int fd, const char *name, struct file_content *out, struct err *err) {
    SCOPED(buf_deinit) struct buf content = {0};
    for (;;) {
        uint8_t *room = buf_room(&content, READ_BYTES);
        if (!room)
            return err_nomem(err);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, content.cap - content.len));
        if (got < 0)
            return err_errno(err, "cannot read %s", name);
        if (got == 0)
            break;
        content.len += (size_t)got;
    }
    *out = (struct file_content){.bytes = buf_bytes(&content)};
    content = (struct buf){0};
    return true;
}

bool file_load_fd(int fd, const char *name, struct file_content *out, struct err *err) {
    struct stat status;
    if (fstat(fd, &status) != 0)
        return err_errno(err, "cannot read %s", name);
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return read_to_end(fd, name, out, err);
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return err_errno(err, "cannot read %s", name);
    *out = (struct file_content){.bytes = {data, (size_t)status.st_size}, .mapped = true};
    return true;
}

bool file_load(const char *path, struct file_content *out, struct err *err) {
    if (strcmp(path, "-") == 0)
        return file_load_fd(STDIN_FILENO, "standard input", out, err);
    SCOPED(fd_scoped) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return err_errno(err, "cannot open %s", path);
    return file_load_fd(fd, path, out, err);
}

bool file_in_memory(struct bytes content, int *fd, struct err *err) {
    ssize_t written = *fd = memfd_create("memprofd", MFD_CLOEXEC);
    for (size_t done = 0; written >= 0 && done < content.len; done += (size_t)written)
        written = pwrite(*fd, content.data + done, content.len - done, (off_t)done);
    return written >= 0 || err_errno(err, "cannot make a file in memory");
}

void file_content_forget(const struct file_content *content, size_t *done, size_t offset) {
    enum { STRIDE_BYTES = 4 << 20 };
    for (; content->mapped && offset - *done >= STRIDE_BYTES; *done += STRIDE_BYTES)
        madvise((void *)(content->bytes.data + *done), STRIDE_BYTES, MADV_DONTNEED);
}

void file_content_deinit(struct file_content *content) {
    if (content->mapped)
        munmap((void *)content->bytes.data, content->bytes.len);
    else
        free((void *)content->bytes.data);
    *content = (struct file_content){0};
}

bool file_draft_init(struct file_draft *draft, const char *path, struct err *err) {
    char temporary[PATH_MAX];
    uint64_t unique;
    if (getrandom(&unique, sizeof unique, 0) != sizeof unique)
        return err_errno(err, "cannot name a temporary file");
    if (!path_format(draft->path, err, "%s", path) ||
        !path_format(temporary, err, "%.*s" FILE_DRAFT_PREFIX "%016" PRIx64, (int)(path_base(path) - path), path,
                     unique))
        return false;
    draft->stream = fopen(temporary, "wxe");
    if (!draft->stream)
        return err_errno(err, "cannot write %s", path);
    memcpy(draft->temporary, temporary, strlen(temporary) + 1);
    return true;
}

bool file_draft_commit(struct file_draft *draft, struct err *err) {
    if (!file_flush(draft->stream, draft->path, err))
        return false;
    if (fsync(fileno(draft->stream)) != 0 || rename(draft->temporary, draft->path) != 0)
        return err_errno(err, "cannot write %s", draft->path);
    bool synced = file_sync_folder(dirname(draft->temporary), err);
    draft->temporary[0] = '\0';
    file_draft_deinit(draft);
    return synced;
}

void file_draft_deinit(struct file_draft *draft) {
    stream_scoped(&draft->stream);
    if (draft->temporary[0])
        unlink(draft->temporary);
    draft->temporary[0] = '\0';
}

bool file_replace(const char *path, struct bytes content, struct err *err) {
    SCOPED(file_draft_deinit) struct file_draft draft = {0};
    if (!file_draft_init(&draft, path, err))
        return false;
    if (content.len && fwrite(content.data, content.len, 1, draft.stream) != 1)
        return err_errno(err, "cannot write %s", path);
    return file_draft_commit(&draft, err);
}

void file_start_writeback(FILE *stream) {
    struct stat status;
    int fd = fileno(stream), number = errno;
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 0)
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    errno = number;
}

bool file_flush(FILE *stream, const char *name, struct err *err) {
    /* After an earlier failure errno normally still holds its cause. */
    if (fflush(stream) != 0 || ferror(stream))
        return err_errno(err, "cannot write %s", name);
    return true;
}

bool file_sync_folder(const char *path, struct err *err) {
    SCOPED(fd_scoped) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) != 0)
        return err_errno(err, "cannot sync the folder %s", path);
    return true;
}

bool file_make_folders(const char *path, unsigned mode, struct err *err) {
    char parent[PATH_MAX];
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) || err_set(err, ERR_IO, "%s is not a folder", path);
    if (errno != ENOENT || !path[0])
        return err_errno(err, "cannot create the folder %s", path);
    if (!path_format(parent, err, "%s", path))
        return false;
    const char *above = dirname(parent);
    if (!file_make_folders(above, mode, err))
        return false;
    if (mkdir(path, mode) != 0 && errno != EEXIST)
        return err_errno(err, "cannot create the folder %s", path);
    return file_sync_folder(above, err);
}

bool path_format(char out[static PATH_MAX], struct err *err, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    int len = vsnprintf(out, PATH_MAX, fmt, args);
    va_end(args);
    if (len < 0 || len >= PATH_MAX)
        return err_set(err, ERR_LIMIT, "the path %.60s... is longer than %d bytes", out, PATH_MAX - 1);
    return true;
}

const char *path_base(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void fd_reserve_standard(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/", O_PATH);
}

void fd_scoped(const int *fd) {
    if (*fd >= 0)
        close(*fd);
}

void stream_scoped(FILE **stream) {
    if (*stream)
        fclose(*stream);
    *stream = NULL;
}
