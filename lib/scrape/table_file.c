#include "lib/scrape/table_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <unistd.h>

static bool is_file_name(const char *name, size_t len, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0 && len < TABLE_FILE_NAME_BYTES && strcspn(name, "/.") == len;
}

bool spares_have_name(const char *file) {
    return is_file_name(file, strlen(file), SAMPLER_SPARES_PREFIX);
}

bool table_place_parse(const char *name, struct table_place *out) {
    size_t len = strcspn(name, ".");
    unsigned long spare = name[len] ? strtoul(name + len + 1, NULL, 10) : 0;
    if (!is_file_name(name, len, spare ? SAMPLER_SPARES_PREFIX : SAMPLER_TABLE_PREFIX) || (name[len] && !spare) ||
        spare >= SPARE_PLACES || strlen(name) >= TABLE_NAME_BYTES)
        return false;
    *out = (struct table_place){.spare = (unsigned)spare};
    memcpy(out->file, name, len);
    return true;
}

/* We write to it, so it must be no other file's second name. */
int table_file_open(int folder, const char *file, int mode, struct stat *status) {
    int fd = openat(folder, file, mode | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || (fstat(fd, status) == 0 && S_ISREG(status->st_mode) && status->st_nlink == 1))
        return fd;
    close(fd);
    errno = EMLINK;
    return -1;
}

static bool is_locked(int fd) {
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static off_t offset_of_claim(unsigned spare) {
    return (off_t)(spare * sizeof(struct spare_claim));
}

bool table_is_held(int fd, unsigned spare) {
    struct spare_claim claim;
    return is_locked(fd) && (!spare || (pread(fd, &claim, sizeof claim, offset_of_claim(spare)) == sizeof claim &&
                                        !(claim.holder.__data.__lock & FUTEX_OWNER_DIED)));
}

/* The state comes last, as a child may take the place at once. */
static void remove_spare(int fd, unsigned spare) {
    static const struct spare_claim unused;
    off_t claim = offset_of_claim(spare);
    bool is_free =
        !table_is_held(fd, spare) &&
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)spare * SPARE_BYTES, SPARE_BYTES) == 0 &&
        pwrite(fd, &unused.holder, sizeof unused.holder, claim + (off_t)offsetof(struct spare_claim, holder)) > 0;
    (void)!pwrite(fd, &(uint32_t){is_free ? SPARE_FREE : SPARE_REFUSED}, sizeof unused.state, claim);
}

void table_remove(int folder, const char *name) {
    struct table_place place;
    struct stat status;
    if (!table_place_parse(name, &place))
        return;
    SCOPED(fd_scoped) int fd = place.spare ? table_file_open(folder, place.file, O_RDWR, &status) : -1;
    if (!place.spare)
        unlinkat(folder, name, 0);
    else if (fd >= 0)
        remove_spare(fd, place.spare);
}

bool spares_visit(int folder, const char *file, void (*visit)(void *context, const char *name), void *context) {
    struct spare_claim claims[SPARE_PLACES] = {0};
    struct stat status;
    SCOPED(fd_scoped) int fd = table_file_open(folder, file, O_RDONLY, &status);
    if (fd < 0)
        return errno == EMFILE || errno == ENFILE || errno == ENOMEM;
    /* Its maker locks it before it gives it a size. */
    bool is_needed = is_locked(fd) || (!status.st_size && time_now_ms() - time_of_timespec(status.st_ctim) < MINUTE_MS);
    (void)!pread(fd, claims, sizeof claims, 0);
    for (unsigned spare = 1; spare < SPARE_PLACES; spare++) {
        char name[TABLE_NAME_BYTES];
        if (claims[spare].state == SPARE_FREE)
            continue;
        snprintf(name, sizeof name, "%s.%u", file, spare);
        is_needed |= claims[spare].state == SPARE_TAKEN;
        if (claims[spare].state == SPARE_TAKEN)
            visit(context, name);
        else if (!table_is_held(fd, spare))
            table_remove(folder, name);
    }
    if (!is_needed)
        unlinkat(folder, file, 0);
    return is_needed;
}
