#include "lib/runtime/sampler/announce.h"

#include "lib/base/descriptors.h"
#include "lib/base/sampler_folder.h"
#include "lib/runtime/common/symbol_files.h"
#include "lib/runtime/sampler/config.h"
#include "lib/runtime/sampler/modules.h"
#include "lib/runtime/sampler/sandbox.h"
#include "lib/runtime/sampler/spares.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { RETRY_MS = 1000, FILE_MODE = 0666, WAITING_TRIES = 8, WAITING_SHIFT = 7 };

static struct {
    char folder[PATH_MAX]; /* a child may have lost the right to look it up */
    struct announcement message;
    bool begun, announced, complained;
    size_t modules_offered;
    uint64_t requests_seen;
    int64_t retry_ms;
} reader;

/* One attempt. */
struct contact {
    int folder, socket;
    int files[ANNOUNCEMENT_MAX_FILES];
    size_t file_count;
    struct module_record *module;
    uint32_t files_visited;
};

static void drop_message(struct contact *contact) {
    while (contact->file_count)
        close(contact->files[--contact->file_count]);
    fd_scoped(&contact->socket);
    contact->socket = -1;
}

static void contact_deinit(struct contact *contact) {
    drop_message(contact);
    fd_scoped(&contact->folder);
}

static bool connect_once(struct contact *contact) {
    if (contact->socket < 0 && sandbox_allows(NEED_SOCKET))
        contact->socket = sampler_connect(contact->folder);
    return contact->socket >= 0;
}

static bool send_message(struct contact *contact) {
    struct iovec content = {&reader.message, sizeof reader.message};
    bool sent =
        connect_once(contact) && descriptors_send(contact->socket, content, contact->files, contact->file_count);
    drop_message(contact);
    return sent;
}

/* Takes over the descriptor, unless it is -1. */
static void add_file(struct contact *contact, enum announced_file kind, int fd) {
    if (fd < 0)
        return;
    reader.message.files[contact->file_count].kind = kind;
    reader.message.files[contact->file_count].build_id =
        contact->module ? contact->module->build_id : (struct build_id){0};
    contact->files[contact->file_count++] = fd;
}

/* With nobody to remove them, tables take one of a fixed number of places, and at most half of a folder in memory. The
 * reader looks for new tables when this file is closed. */
static int take_waiting_place(int folder, const char *random) {
    struct statfs space;
    if (fstatfs(folder, &space) != 0 || (space.f_type == TMPFS_MAGIC && space.f_bavail < space.f_blocks / 2))
        return -1;
    unsigned long number = strtoul(random, NULL, 16);
    for (int tries = 0; tries < WAITING_TRIES; tries++, number >>= WAITING_SHIFT) {
        char name[NAME_MAX];
        snprintf(name, sizeof name, SAMPLER_WAITING_PREFIX "%lu", number % SAMPLER_WAITING_MAX);
        int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
    return -1;
}

/* The lock belongs to the open file, which the mapping keeps until the process exits, is killed or calls exec. */
static bool make_file(int folder, const char *name, bool (*map)(int fd)) {
    SCOPED(fd_scoped) int fd = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (fd >= 0 && fchmod(fd, FILE_MODE) == 0 && fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 &&
        map(fd))
        return true;
    unlinkat(folder, name, 0);
    return false;
}

static bool share_table(struct contact *contact) {
    char *random = stpcpy(reader.message.table, SAMPLER_TABLE_PREFIX);
    if (!sampler_random_name(random))
        return false;
    SCOPED(fd_scoped) int waiting = connect_once(contact) ? -1 : take_waiting_place(contact->folder, random);
    return (contact->socket >= 0 || waiting >= 0) && make_file(contact->folder, reader.message.table, table_share);
}

static bool offer_file(void *context, const struct symbol_file *file, enum symbol_quality *held) {
    (void)held;
    struct contact *contact = context;
    if (++contact->files_visited <= contact->module->files_offered)
        return true;
    add_file(contact, file->is_part ? ANNOUNCED_PART : ANNOUNCED_BINARY, fcntl(file->binary->fd, F_DUPFD_CLOEXEC, 0));
    if (contact->file_count < ANNOUNCEMENT_MAX_FILES)
        return true;
    if (!send_message(contact))
        return false;
    contact->module->files_offered = contact->files_visited;
    return true;
}

/* The program's own file stays readable after it was replaced. */
static bool offer_module(struct contact *contact, struct module_record *module) {
    char path[PATH_MAX];
    SCOPED(binary_deinit) struct binary binary = BINARY_INIT;
    if (!module->build_id.len || (!module->files_offered && sampler_was_offered(contact->folder, &module->build_id)))
        return true;
    module_path(module, path);
    if (!path[0] || !strchr(path, '/') || !binary_open(&binary, module->is_program ? "/proc/thread-self/exe" : path) ||
        build_id_compare(&binary.build_id, &module->build_id) != 0)
        return true;
    contact->module = module;
    contact->files_visited = 0;
    return symbol_files_visit(&binary, path, SYMBOLS_NONE, offer_file, contact);
}

static bool open_folder(struct contact *contact) {
    contact->folder = open(reader.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (contact->folder >= 0)
        return true;
    const char *socket = runtime_socket(&config.settings);
    if (sampler_folder_look_up(socket, reader.folder) ||
        (errno == ENOENT && sandbox_allows(NEED_FOLDERS) && sampler_folder_find(socket, reader.folder)))
        contact->folder = open(reader.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return contact->folder >= 0;
}

static bool make_contact(void) {
    SCOPED(contact_deinit) struct contact contact = {.socket = -1};
    if (!open_folder(&contact) || (!table.is_shared && !share_table(&contact)))
        return false;
    if (!sandbox_allows(NEED_SOCKET))
        return true;
    if (!reader.announced) {
        if (!connect_once(&contact))
            return false;
        add_file(&contact, ANNOUNCED_SMAPS, open("/proc/self/smaps", O_RDONLY | O_CLOEXEC));
        add_file(&contact, ANNOUNCED_PAGEMAP, open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
    }
    size_t offered = reader.modules_offered;
    for (struct module_record *module; (module = modules_at(offered)); offered++)
        if (!offer_module(&contact, module))
            return false;
    if ((contact.file_count || contact.socket >= 0) && !send_message(&contact))
        return false;
    reader.announced = true;
    reader.modules_offered = offered;
    return true;
}

static bool has_work(void) {
    if (table_header()->notes.requests != reader.requests_seen) {
        reader.requests_seen = table_header()->notes.requests;
        reader.announced = false;
        reader.modules_offered = 0;
        for (size_t number = 0; modules_at(number); number++)
            modules_at(number)->files_offered = 0;
    }
    if (!reader.begun || !sandbox_allows(NEED_FILES))
        return false;
    return !table.is_shared ||
           (sandbox_allows(NEED_SOCKET) && (!reader.announced || modules_at(reader.modules_offered)));
}

void announce_now(void) {
    if (!has_work() || make_contact())
        return;
    reader.retry_ms = time_monotonic_ms() + RETRY_MS;
    /* Being shut out is a mistake of the set-up, whereas a daemon may well be away. */
    if (!reader.complained && sandbox_allows(NEED_MESSAGE) &&
        (config.settings.verbose || (errno == EACCES && !reader.folder[0])))
        runtime_say("cannot reach the daemon at %s: %s", runtime_socket(&config.settings), strerrordesc_np(errno));
    reader.complained = true;
}

void announce_tend(void) {
    if (has_work() && time_monotonic_ms() >= reader.retry_ms)
        announce_now();
}

void announce_init(void) {
    const char *name = runtime_variable(SAMPLER_FOLDER_VARIABLE);
    struct err too_long;
    if (name && !path_format(reader.folder, &too_long, "%s" SAMPLER_FOLDER_SUFFIX "/%s",
                             runtime_socket(&config.settings), name))
        reader.folder[0] = '\0';
}

void announce_begin(void) {
    reader.begun = true;
    reader.announced = false;
    reader.requests_seen = 0;
    announce_now();
}

void announce_spares(void) {
    char name[sizeof reader.message.table], *random = stpcpy(name, SAMPLER_SPARES_PREFIX);
    SCOPED(contact_deinit) struct contact contact = {.folder = -1, .socket = -1};
    if (spares_exist() || !sandbox_allows(NEED_FILES) || !open_folder(&contact) || !sampler_random_name(random))
        return;
    SCOPED(fd_scoped) int waiting = take_waiting_place(contact.folder, random);
    if (waiting >= 0)
        make_file(contact.folder, name, spares_init);
}

void announce_cancel(void) {
    reader.begun = false;
}
