#include "lib/cluster/spool.h"

#include "lib/base/folder.h"
#include "lib/base/hash.h"
#include "lib/base/state_layout.h"
#include "lib/cluster/packed_dump.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define WAITING ""
#define SENT ".sent"
#define RESEND ".resend"
#define REFUSED ".refused"
#define DAMAGED ".damaged"

enum { DISK_BLOCK_BYTES = 4096, NUMBER_DIGITS = 16 };

struct spool_entry {
    uint64_t number, bytes;
    int64_t time_ms;
    bool was_sent;
};

struct spool {
    char dir[PATH_MAX];
    int dir_fd;
    struct spool_limits limits;
    uint64_t mark; /* new at each start, so that hosts made from one image differ */

    pthread_mutex_t lock; /* held while files change */
    VEC(struct spool_entry) entries;
    size_t first, next; /* those before `first` are gone, and those from `next` on wait */
    uint64_t last_number;
    VEC(struct spool_entry) refused;
    uint64_t waiting_bytes, kept_bytes, refused_bytes, resends;

    pthread_mutex_t figures_lock; /* never held for long */
    struct spool_figures figures;
};

struct spool_draft {
    struct file_draft file;
    uint64_t bytes;
};

static struct short_text name_of(uint64_t number, const char *state) {
    struct short_text name;
    snprintf(name.s, sizeof name.s, "%0*" PRIx64 "%s", NUMBER_DIGITS, number, state);
    return name;
}

static const char *waiting_state(const struct spool_entry *entry) {
    return entry->was_sent ? RESEND : WAITING;
}

static struct spool *lock(struct spool *spool) {
    pthread_mutex_lock(&spool->lock);
    return spool;
}

/* For SCOPED on the result of lock(). */
static void unlock(struct spool *const *held) {
    struct spool *spool = *held;
    size_t waiting = spool->entries.len - spool->next;
    pthread_mutex_lock(&spool->figures_lock);
    spool->figures = (struct spool_figures){.waiting = waiting,
                                            .waiting_bytes = spool->waiting_bytes,
                                            .kept = spool->next - spool->first,
                                            .kept_bytes = spool->kept_bytes,
                                            .refused = spool->refused.len,
                                            .refused_bytes = spool->refused_bytes,
                                            .oldest_ms = waiting ? spool->entries.at[spool->next].time_ms : TIME_NONE,
                                            .resends = spool->resends};
    pthread_mutex_unlock(&spool->figures_lock);
    pthread_mutex_unlock(&spool->lock);
}

struct spool_figures spool_figures(struct spool *spool) {
    pthread_mutex_lock(&spool->figures_lock);
    struct spool_figures figures = spool->figures;
    pthread_mutex_unlock(&spool->figures_lock);
    return figures;
}

/* A file that somebody has removed is no failure: spool_peek() tells of it, if it is ever needed. */
static bool change_state(struct spool *spool, uint64_t number, const char *from, const char *to, struct err *err) {
    return renameat(spool->dir_fd, name_of(number, from).s, spool->dir_fd, name_of(number, to).s) == 0 ||
           errno == ENOENT || err_errno(err, "cannot rename %s/%s", spool->dir, name_of(number, from).s);
}

static bool load_entry(struct spool *spool, const char *name, struct err *err) {
    if (strspn(name, "0123456789abcdef") != NUMBER_DIGITS)
        return true;
    const char *state = name + NUMBER_DIGITS;
    bool sent = strcmp(state, SENT) == 0, refused = strcmp(state, REFUSED) == 0;
    bool was_sent = sent || strcmp(state, RESEND) == 0;
    uint64_t number = strtoull(name, NULL, 16);
    spool->last_number = number;
    if (!was_sent && !refused && strcmp(state, WAITING) != 0)
        return true;
    struct stat status;
    if (fstatat(spool->dir_fd, name, &status, 0) != 0)
        return err_errno(err, "cannot examine %s/%s", spool->dir, name);
    struct spool_entry entry = {number, roundup((uint64_t)status.st_size, DISK_BLOCK_BYTES),
                                time_of_timespec(status.st_mtim), was_sent};
    if (refused) {
        spool->refused_bytes += entry.bytes;
        return vec_push(&spool->refused, entry) || err_nomem(err);
    }
    /* A power cut can keep a later rename and lose an earlier one. */
    bool kept = sent && spool->next == spool->entries.len;
    if (sent && !kept && !change_state(spool, number, SENT, RESEND, err))
        return false;
    spool->next += kept;
    *(kept ? &spool->kept_bytes : &spool->waiting_bytes) += entry.bytes;
    return vec_push(&spool->entries, entry) || err_nomem(err);
}

static bool load(struct spool *spool, const char *dir, struct err *err) {
    SCOPED(unlock) struct spool *held = lock(spool);
    SCOPED(folder_listing_deinit) struct folder_listing listing = {0};
    if (!path_format(held->dir, err, "%s", dir) || !file_make_folders(dir, STATE_FOLDER_MODE, err))
        return false;
    if ((held->dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return err_errno(err, "cannot open %s", dir);
    folder_remove_drafts(dir);
    bool ok = folder_list(dir, &listing, err);
    for (size_t i = 0; ok && i < listing.names.len; i++)
        ok = load_entry(held, listing.names.at[i], err);
    return ok;
}

bool spool_open(const char *dir, struct spool_limits limits, struct spool **out, struct err *err) {
    struct spool *spool = malloc(sizeof *spool);
    if (!spool)
        return err_nomem(err);
    *spool = (struct spool){
        .dir_fd = -1, .limits = limits, .lock = PTHREAD_MUTEX_INITIALIZER, .figures_lock = PTHREAD_MUTEX_INITIALIZER};
    bool marked = getrandom(&spool->mark, sizeof spool->mark, 0) == sizeof spool->mark;
    if (!(marked || err_errno(err, "cannot get a random number")) || !load(spool, dir, err)) {
        spool_close(spool);
        return false;
    }
    *out = spool;
    return true;
}

void spool_close(struct spool *spool) {
    if (!spool)
        return;
    fd_scoped(&spool->dir_fd);
    vec_deinit(&spool->entries);
    vec_deinit(&spool->refused);
    free(spool);
}

static bool write_draft(const struct spool *spool, struct bytes content, struct spool_draft *draft, struct err *err) {
    char path[PATH_MAX];
    uint64_t checksum = htole64(hash64(content.data, content.len, 0));
    if (!path_format(path, err, "%s/", spool->dir) || !file_draft_init(&draft->file, path, err))
        return false;
    FILE *stream = draft->file.stream;
    fwrite(&checksum, sizeof checksum, 1, stream);
    fwrite(content.data, 1, content.len, stream);
    draft->bytes = roundup(sizeof checksum + content.len, DISK_BLOCK_BYTES);
    return file_flush(stream, path, err) && (fsync(fileno(stream)) == 0 || err_errno(err, "cannot write %s", path));
}

/* The error is one that passes, so the sender keeps the dump until somebody has opened the loop. */
static bool add_mark(const struct spool *spool, struct envelope *envelope, struct err *err) {
    for (size_t i = 0; i < envelope->via_len; i++)
        if (envelope->via[i] == spool->mark)
            return err_set(err, ERR_UNAVAILABLE, "forward-to makes a loop: %s",
                           i == 0 ? "it names this daemon itself"
                                  : "the profile has come back to a daemon that forwarded it");
    memmove(envelope->via + 1, envelope->via, sizeof envelope->via - sizeof *envelope->via);
    envelope->via[0] = spool->mark;
    envelope->via_len += envelope->via_len < VIA_MAX;
    return true;
}

bool spool_draft_create(struct spool *spool, const struct envelope *envelope, struct bytes dump,
                        struct spool_draft **out, struct err *err) {
    SCOPED(buf_deinit) struct buf content = {0};
    struct envelope marked = *envelope; /* borrows its strings and lists */
    buf_append(&content, envelope->service, strlen(envelope->service) + 1);
    if (!add_mark(spool, &marked, err) || !packed_dump_write(&marked, dump, &content, err))
        return false;
    struct spool_draft *draft = calloc(1, sizeof *draft);
    if (!draft)
        return err_nomem(err);
    if (!write_draft(spool, buf_bytes(&content), draft, err)) {
        spool_draft_destroy(draft);
        return false;
    }
    stream_scoped(&draft->file.stream);
    *out = draft;
    return true;
}

void spool_draft_destroy(struct spool_draft *draft) {
    if (draft)
        file_draft_deinit(&draft->file);
    free(draft);
}

size_t spool_admit(struct spool *spool, struct spool_draft *const *drafts, size_t count, struct err *err) {
    struct spool_figures figures = spool_figures(spool);
    uint64_t bytes = figures.waiting_bytes + figures.refused_bytes;
    size_t admitted = 0;
    while (admitted < count && bytes < spool->limits.max_bytes)
        bytes += drafts[admitted++]->bytes;
    if (admitted < count)
        err_fill(err, ERR_UNAVAILABLE, ERR_NO_OFFSET,
                 "the spool is full of profiles that wait to be forwarded%s (spool-size is %s)",
                 figures.refused ? ", or were refused upstream and need `memprofctl resend`" : "",
                 text_of_bytes((double)spool->limits.max_bytes).s);
    return admitted;
}

static int64_t trim(struct spool *spool, int64_t now_ms) {
    for (; spool->first < spool->next; spool->first++) {
        const struct spool_entry *entry = &spool->entries.at[spool->first];
        if (entry->time_ms + spool->limits.keep_ms > now_ms &&
            spool->kept_bytes + spool->waiting_bytes + spool->refused_bytes <= spool->limits.max_bytes)
            break;
        unlinkat(spool->dir_fd, name_of(entry->number, SENT).s, 0);
        spool->kept_bytes -= entry->bytes;
    }
    if (spool->first > spool->entries.len / 2) {
        spool->entries.len -= spool->first;
        memmove(spool->entries.at, spool->entries.at + spool->first, spool->entries.len * sizeof(struct spool_entry));
        spool->next -= spool->first;
        spool->first = 0;
    }
    return spool->first < spool->next ? spool->entries.at[spool->first].time_ms + spool->limits.keep_ms : TIME_NONE;
}

int64_t spool_trim(struct spool *spool, int64_t now_ms) {
    SCOPED(unlock) struct spool *held = lock(spool);
    return trim(held, now_ms);
}

static bool sync_names(const struct spool *spool, struct err *err) {
    return fsync(spool->dir_fd) == 0 || err_errno(err, "cannot sync the folder %s", spool->dir);
}

bool spool_add(struct spool *spool, struct spool_draft *const *drafts, size_t count, int64_t now_ms, struct err *err) {
    SCOPED(unlock) struct spool *held = lock(spool);
    if (!vec_reserve(&held->entries, count))
        return err_nomem(err);
    for (size_t i = 0; i < count; i++) {
        struct spool_entry entry = {++held->last_number, drafts[i]->bytes, now_ms, false};
        if (renameat(AT_FDCWD, drafts[i]->file.temporary, held->dir_fd, name_of(entry.number, WAITING).s) != 0)
            return err_errno(err, "cannot add a file to %s", held->dir);
        drafts[i]->file.temporary[0] = '\0';
        held->entries.at[held->entries.len++] = entry;
        held->waiting_bytes += entry.bytes;
    }
    trim(held, now_ms);
    return sync_names(held, err);
}

/* Takes the first that waits out of the queue. */
static bool set_aside(struct spool *spool, const char *state, struct err *err) {
    struct spool_entry *entry = &spool->entries.at[spool->next];
    if (!change_state(spool, entry->number, waiting_state(entry), state, err))
        return false;
    spool->waiting_bytes -= entry->bytes;
    memmove(entry, entry + 1, (--spool->entries.len - spool->next) * sizeof *entry);
    return true;
}

static bool read_item(const char *path, struct spool_item *item, struct err *err) {
    if (!file_load(path, &item->content, err))
        return err->cause == ERR_NOT_FOUND && err_set(err, ERR_DAMAGED, "%s is gone", path);
    struct cursor c = cursor_over(item->content.bytes);
    uint64_t checksum;
    const uint8_t *end;
    if (!cursor_u64le(&c, "the checksum", &checksum, err) || checksum != hash64(c.base + c.pos, cursor_left(&c), 0) ||
        !(end = memchr(c.base + c.pos, 0, cursor_left(&c))))
        return err_set(err, ERR_DAMAGED, "%s does not match its checksum", path);
    item->service = (const char *)c.base + c.pos;
    item->packed = (struct bytes){end + 1, (size_t)(c.base + c.len - end - 1)};
    return true;
}

static bool read_next(struct spool *spool, struct spool_item *out, bool *was_sent, struct err *err) {
    SCOPED(unlock) struct spool *held = lock(spool);
    if (held->next == held->entries.len)
        return true;
    struct spool_entry *entry = &held->entries.at[held->next];
    char path[PATH_MAX];
    out->number = entry->number;
    *was_sent = entry->was_sent;
    if (path_format(path, err, "%s/%s", held->dir, name_of(entry->number, waiting_state(entry)).s) &&
        read_item(path, out, err))
        return true;
    if (err->cause == ERR_DAMAGED)
        set_aside(held, DAMAGED, err);
    return false;
}

static bool repack_as_resent(struct spool_item *item, struct err *err) {
    SCOPED(packed_dump_deinit) struct packed_dump unpacked = PACKED_DUMP_INIT;
    if (!packed_dump_read(item->packed, packed_dump_content_bytes(item->packed), &unpacked, err))
        return false;
    unpacked.envelope.resent = true;
    if (!packed_dump_write(&unpacked.envelope, unpacked.dump, &item->repacked, err))
        return false;
    item->packed = buf_bytes(&item->repacked);
    return true;
}

bool spool_peek(struct spool *spool, struct spool_item *out, struct err *err) {
    bool was_sent = false;
    return read_next(spool, out, &was_sent, err) && (!was_sent || repack_as_resent(out, err));
}

void spool_item_deinit(struct spool_item *item) {
    buf_deinit(&item->repacked);
    file_content_deinit(&item->content);
}

bool spool_mark_sent(struct spool *spool, const struct spool_item *item, int64_t now_ms, struct err *err) {
    SCOPED(unlock) struct spool *held = lock(spool);
    struct spool_entry *entry = &held->entries.at[held->next];
    if (entry->number != item->number) /* spool_resend() has put others before it */
        return true;
    if (!change_state(held, entry->number, waiting_state(entry), SENT, err))
        return false;
    utimensat(held->dir_fd, name_of(entry->number, SENT).s, NULL, 0);
    entry->time_ms = now_ms;
    entry->was_sent = true;
    held->waiting_bytes -= entry->bytes;
    held->kept_bytes += entry->bytes;
    held->next++;
    trim(held, now_ms);
    return true;
}

bool spool_mark_refused(struct spool *spool, const struct spool_item *item, struct err *err) {
    SCOPED(unlock) struct spool *held = lock(spool);
    struct spool_entry entry = held->entries.at[held->next];
    if (entry.number != item->number)
        return true;
    if (!vec_reserve(&held->refused, 1))
        return err_nomem(err);
    if (!set_aside(held, REFUSED, err))
        return false;
    held->refused.at[held->refused.len++] = entry;
    held->refused_bytes += entry.bytes;
    return true;
}

/* They join the end of the queue under new numbers. One that the operator has removed is forgotten. */
static bool queue_refused(struct spool *spool, uint64_t *count, struct err *err) {
    if (!vec_reserve(&spool->entries, spool->refused.len))
        return err_nomem(err);
    for (; spool->refused.len > 0; spool->refused.len--) {
        struct spool_entry entry = spool->refused.at[spool->refused.len - 1];
        struct short_text name = name_of(entry.number, REFUSED);
        entry.number = ++spool->last_number;
        entry.was_sent = false;
        if (renameat(spool->dir_fd, name.s, spool->dir_fd, name_of(entry.number, WAITING).s) == 0) {
            spool->entries.at[spool->entries.len++] = entry;
            spool->waiting_bytes += entry.bytes;
            ++*count;
        } else if (errno != ENOENT) {
            return err_errno(err, "cannot rename %s/%s", spool->dir, name.s);
        }
        spool->refused_bytes -= entry.bytes;
    }
    return true;
}

bool spool_resend(struct spool *spool, int64_t since_ms, uint64_t *count, struct err *err) {
    SCOPED(unlock) struct spool *held = lock(spool);
    size_t from = held->first;
    while (from < held->next && held->entries.at[from].time_ms < since_ms)
        from++;
    *count = held->next - from;
    held->resends++;
    for (; held->next > from; held->next--) {
        const struct spool_entry *entry = &held->entries.at[held->next - 1];
        if (!change_state(held, entry->number, SENT, RESEND, err))
            return false;
        held->kept_bytes -= entry->bytes;
        held->waiting_bytes += entry->bytes;
    }
    return queue_refused(held, count, err) && sync_names(held, err);
}

/* A file never changes, so a second name will do, unless the spool has a disk of its own. */
static bool back_up(const struct spool *spool, struct short_text name, const char *dir, struct err *err) {
    char from[PATH_MAX], to[PATH_MAX];
    SCOPED(file_content_deinit) struct file_content content = {0};
    return path_format(from, err, "%s/%s", spool->dir, name.s) && path_format(to, err, "%s/%s", dir, name.s) &&
           (link(from, to) == 0 || errno == ENOENT ||
            (file_load(from, &content, err) && file_replace(to, content.bytes, err)));
}

bool spool_backup(struct spool *spool, const char *dir, struct err *err) {
    SCOPED(unlock) struct spool *held = lock(spool);
    bool ok = file_make_folders(dir, STATE_FOLDER_MODE, err);
    for (size_t i = held->next; ok && i < held->entries.len; i++)
        ok = back_up(held, name_of(held->entries.at[i].number, waiting_state(&held->entries.at[i])), dir, err);
    for (size_t i = 0; ok && i < held->refused.len; i++)
        ok = back_up(held, name_of(held->refused.at[i].number, REFUSED), dir, err);
    return ok;
}
