#include "client/follower.h"

#include "lib/base/buf.h"
#include "lib/base/file.h"
#include "lib/decode/decode.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    STEADY_MS = 500,           /* for a writer that closes its file and opens it again to append */
    STEADY_UNKNOWN_MS = 10000, /* when nothing tells whether the file is still open */
};

enum file_writer { WRITER_OPEN, WRITER_GONE, WRITER_UNKNOWN };

/* A read lease is refused while someone has the file open for writing, and needs the file's owner or CAP_LEASE. Network
 * file systems refuse it for other reasons too, so a refusal counts only where one has been granted. */
static enum file_writer find_writer(struct follower *follower, int fd, const struct followed *file) {
    struct statfs system;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
        fcntl(fd, F_SETLEASE, F_UNLCK);
        follower->has_leases = fstatfs(fd, &system) == 0 && system.f_type != NFS_SUPER_MAGIC &&
                               system.f_type != CIFS_SUPER_MAGIC && system.f_type != SMB2_SUPER_MAGIC;
        follower->lease_device = file->seen.st_dev;
        return WRITER_GONE;
    }
    if (errno == EAGAIN && follower->has_leases && follower->lease_device == file->seen.st_dev)
        return WRITER_OPEN;
    return file->closed ? WRITER_GONE : WRITER_UNKNOWN;
}

/* The file's bytes are read rather than mapped, since its writer may truncate it at any moment. */
static bool read_range(int fd, uint64_t from, uint64_t to, struct buf *out, struct err *err) {
    if (!buf_room(out, to - from))
        return err_nomem(err);
    for (ssize_t got = 1; got > 0 && out->len < to - from; out->len += (size_t)got) {
        got = pread(fd, out->data + out->len, to - from - out->len, (off_t)(from + out->len));
        if (got < 0)
            return err_errno(err, "cannot read");
    }
    return true;
}

static bool hash_last_dump(int fd, const struct followed *file, struct hash128 *out, struct err *err) {
    SCOPED(buf_deinit) struct buf dump = {0};
    if (!read_range(fd, file->last_dump_start, file->acknowledged_bytes, &dump, err))
        return false;
    *out = hash128(dump.data, dump.len);
    return true;
}

/* A reused pid, or __memprof_profile_reset(), writes the file anew under its old name. */
static bool start_over_if_rewritten(int fd, struct followed *file, struct err *err) {
    struct hash128 hash;
    if (file->acknowledged_bytes == 0)
        return true;
    if (!hash_last_dump(fd, file, &hash, err))
        return false;
    if (!hash128_equal(hash, file->last_dump_hash))
        file->acknowledged_bytes = file->last_dump_start = 0;
    return true;
}

/* Where the whole raw dumps from `from` on end. */
static uint64_t end_of_whole_dumps(int fd, uint64_t from, uint64_t size) {
    uint8_t head[DECODE_HEAD_BYTES];
    uint64_t dump_bytes;
    struct err ignored;
    while (pread(fd, head, sizeof head, (off_t)from) == sizeof head &&
           decode_measure((struct bytes){head, sizeof head}, true, size - from, &dump_bytes, &ignored))
        from += dump_bytes;
    return from;
}

struct visit {
    const struct follower *follower;
    struct followed *file;
};

static void take_receipt(void *context, json_t *given) {
    const struct visit *visit = context;
    json_auto_t *receipt = given;
    if (!receipt)
        return;
    uint64_t position = json_u64_at(receipt, "position"), size = json_u64_at(receipt, "size");
    visit->file->last_dump_start = position;
    visit->file->acknowledged_bytes = position + size;
    if (visit->follower->invocation->json) {
        json_dumpf(receipt, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    } else {
        text_put_escaped(json_text_at(receipt, "file"), stdout);
        printf(": %s a %s dump of %s", json_is_true(json_object_get(receipt, "repeat")) ? "repeated" : "stored",
               json_text_at(receipt, "format"), text_of_bytes((double)size).s);
    }
    putchar('\n');
    fflush(stdout);
}

static bool send_up_to(const struct follower *follower, struct dump_file *dump, struct followed *file, uint64_t end,
                       struct err *err) {
    if (end <= file->acknowledged_bytes && end > 0)
        return true;
    SCOPED(buf_deinit) struct buf text = {0};
    bool is_raw = decode_is_raw_memprof(dump->content);
    if (sender_needs_whole(dump->content) && end <= DECODE_DEFAULT_MAX_BYTES) {
        if (!read_range(dump->fd, 0, end, &text, err))
            return false;
        dump->content = buf_bytes(&text);
    }
    dump->from = is_raw ? file->acknowledged_bytes : 0;
    dump->to = end;
    struct visit visit = {follower, file};
    struct err hash_err;
    bool sent = sender_send(follower->sender, follower->connection, dump, take_receipt, &visit, err);
    if (!is_raw) { /* receipts count decompressed bytes */
        file->last_dump_start = 0;
        file->acknowledged_bytes = sent ? end : 0;
    }
    if (!hash_last_dump(dump->fd, file, &file->last_dump_hash, &hash_err))
        file->acknowledged_bytes = file->last_dump_start = 0;
    dump->content = (struct bytes){0};
    return sent;
}

static bool delete_if_unchanged(const char *path, const struct followed *file, struct err *err) {
    struct stat status;
    return stat(path, &status) != 0 || !file_is_unchanged(&status, &file->seen) || unlink(path) == 0 ||
           err_errno(err, "cannot delete");
}

static bool follow(struct follower *follower, const char *path, struct followed *file, struct err *err) {
    enum { HEAD_BYTES = 4096 };
    SCOPED(fd_scoped) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    SCOPED(buf_deinit) struct buf head = {0};
    if (fd < 0)
        return errno == ENOENT || err_errno(err, "cannot open");
    if (!read_range(fd, 0, HEAD_BYTES, &head, err) || !start_over_if_rewritten(fd, file, err))
        return false;
    enum file_writer writer = find_writer(follower, fd, file);
    bool steady = time_monotonic_ms() - file->steady_ms >= (writer == WRITER_UNKNOWN ? STEADY_UNKNOWN_MS : STEADY_MS);
    bool complete = writer != WRITER_OPEN && steady;
    bool is_raw = decode_is_raw_memprof(buf_bytes(&head));
    if (sender_is_program(buf_bytes(&head))) {
        file->finished = true;
        return true;
    }

    /* The rest of a complete file goes out even if it is no whole dump, so that the daemon names the cause. */
    uint64_t size = (uint64_t)file->seen.st_size;
    uint64_t end = is_raw && !complete ? end_of_whole_dumps(fd, file->acknowledged_bytes, size) : size;
    struct dump_file dump = {
        .path = path, .fd = fd, .content = buf_bytes(&head), .written_ms = time_of_timespec(file->seen.st_mtim)};
    if ((complete || (is_raw && end > 0)) && !send_up_to(follower, &dump, file, end, err))
        return false;
    /* Symbols go before the file does, as nothing would ask for them afterwards. */
    if (!sender_send_wanted(follower->sender, follower->connection, err))
        return false;
    file->finished = steady;
    /* MemProf keeps its file open between dumps, so only a writer that is known to be gone frees it. */
    bool deletable = complete && file->acknowledged_bytes == size && (writer == WRITER_GONE || !is_raw);
    return !follower->delete_sent || !deletable || delete_if_unchanged(path, file, err);
}

bool follower_visit(struct follower *follower, const char *path, struct followed *file, struct err *err) {
    struct stat status;
    if (stat(path, &status) != 0)
        return true;
    if (!file_is_unchanged(&status, &file->seen)) {
        file->seen = status;
        file->steady_ms = time_monotonic_ms();
        file->finished = false;
    }
    if (file->finished || follow(follower, path, file, err))
        return true;
    if (err->cause == ERR_UNAVAILABLE || err->cause == ERR_NOMEM)
        return false;
    err_spell_offset(err);
    command_say("%s: %s", path, err->msg);
    file->finished = !err_is_retryable(err->cause);
    return file->finished;
}
