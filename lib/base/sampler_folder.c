#include "lib/base/sampler_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

enum { OUTER_MODE = 0711, INNER_MODE = 01733, LISTING_BYTES = 512 };

bool sampler_random_name(char *out) {
    uint64_t number;
    if (getrandom(&number, sizeof number, GRND_INSECURE) != sizeof number)
        return false;
    snprintf(out, SAMPLER_RANDOM_BYTES + 1, "%016" PRIx64, number);
    return true;
}

static bool fits(int len) {
    errno = ENAMETOOLONG;
    return len < PATH_MAX;
}

static bool find_inner(const char *outer, char out[static PATH_MAX]) {
    _Alignas(struct dirent64) char listing[LISTING_BYTES];
    int fd = open(outer, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t len = getdents64(fd, listing, sizeof listing);
    close(fd);
    for (ssize_t at = 0; at < len;) {
        const struct dirent64 *entry = (const void *)(listing + at);
        if (strlen(entry->d_name) == SAMPLER_RANDOM_BYTES)
            return fits(snprintf(out, PATH_MAX, "%s/%s", outer, entry->d_name));
        at += entry->d_reclen;
    }
    errno = ENOENT;
    return false;
}

/* Both folders appear at once, and of several makers one wins. Root makes them for whoever owns the socket's folder. */
static bool make_folders(const char *outer) {
    char draft[PATH_MAX], name[SAMPLER_RANDOM_BYTES + 1];
    struct stat above;
    if (!sampler_random_name(name) || !fits(snprintf(draft, sizeof draft, "%s-%s", outer, name)) ||
        !sampler_random_name(name) || mkdir(draft, S_IRWXU) != 0)
        return false;
    SCOPED(fd_scoped) int fd = open(draft, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return rmdir(draft) == 0;
    bool made = mkdirat(fd, name, S_IRWXU) == 0 && fchmodat(fd, name, INNER_MODE, 0) == 0;
    if (made && geteuid() == 0 && fstatat(fd, "..", &above, 0) == 0)
        (void)!(fchownat(fd, name, above.st_uid, above.st_gid, 0) || fchown(fd, above.st_uid, above.st_gid));
    if (!made || fchmod(fd, OUTER_MODE) != 0 || rename(draft, outer) != 0) {
        unlinkat(fd, name, AT_REMOVEDIR);
        rmdir(draft);
    }
    return true;
}

static bool name_outer(const char *socket, char out[static PATH_MAX]) {
    return fits(snprintf(out, PATH_MAX, "%s" SAMPLER_FOLDER_SUFFIX, socket));
}

bool sampler_folder_look_up(const char *socket, char out[static PATH_MAX]) {
    char outer[PATH_MAX];
    return name_outer(socket, outer) && find_inner(outer, out);
}

bool sampler_folder_find(const char *socket, char out[static PATH_MAX]) {
    char outer[PATH_MAX];
    return name_outer(socket, outer) &&
           (find_inner(outer, out) || (errno == ENOENT && make_folders(outer) && find_inner(outer, out)));
}

static const char *name_mark(const struct build_id *build_id, char out[static NAME_MAX]) {
    snprintf(out, NAME_MAX, SAMPLER_OFFERED_PREFIX "%s", text_of_build_id(build_id).s);
    return out;
}

bool sampler_was_offered(int folder, const struct build_id *build_id) {
    char name[NAME_MAX];
    struct stat mark;
    return fstatat(folder, name_mark(build_id, name), &mark, AT_SYMLINK_NOFOLLOW) == 0 &&
           time_now_ms() - time_of_timespec(mark.st_mtim) < SAMPLER_OFFER_LASTS_MS;
}

void sampler_mark_offered(int folder, const struct build_id *build_id) {
    char name[NAME_MAX];
    if (mknodat(folder, name_mark(build_id, name), S_IFREG, 0) != 0)
        utimensat(folder, name, NULL, AT_SYMLINK_NOFOLLOW);
}

struct sockaddr_un sampler_socket_address(int folder) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/thread-self/fd/%d/" SAMPLER_SOCKET_NAME, folder);
    return address;
}

int sampler_connect(int folder) {
    struct sockaddr_un address = sampler_socket_address(folder);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    int why = errno;
    close(fd);
    errno = why;
    return -1;
}
