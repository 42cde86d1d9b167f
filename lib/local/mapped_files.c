#include "lib/local/mapped_files.h"

#include "lib/base/file.h"
#include "lib/base/scan.h"
#include "lib/decode/layout.h"
#include "lib/local/call_sites.h"
#include "lib/profile/module_path.h"
#include "lib/symbols/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

enum { MAX_REMEMBERED_MAPPINGS = 1 << 16 };

/* A file as it was when it was last read. */
struct known_file {
    struct stat status;
    struct build_id build_id;
};

struct mapped_files {
    const char *const *binaries;
    mapped_files_warn_fn *warn;
    void *context;
    pthread_mutex_t lock; /* over all that follows */
    struct string_set paths;
    VEC(struct known_file) known; /* by id in `paths` */
    struct string_set warnings;
    /* The mappings that were identified. A process goes on dumping after an upgrade has replaced its files. */
    struct key_set mappings;
    VEC(struct build_id) mapping_builds; /* by id in `mappings` */
};

/* One mapping of one dump. */
struct question {
    struct bytes records;
    int64_t written_ms;
    uint64_t layout; /* 0 if the dump shows none */
    struct map_line mapping;
    char path[PATH_MAX];
};

/* Either a build id, or why there is none. */
struct answer {
    struct build_id build_id;
    const char *problem;
    bool lacks_build_id;
    struct build_id replaced_by; /* of what has been written over the file since the dump */
};

bool mapped_files_create(const char *const *binaries, mapped_files_warn_fn *warn, void *context,
                         struct mapped_files **out, struct err *err) {
    struct mapped_files *files = malloc(sizeof *files);
    if (!files)
        return err_nomem(err);
    *files = (struct mapped_files){
        .binaries = binaries, .warn = warn, .context = context, .lock = PTHREAD_MUTEX_INITIALIZER};
    *out = files;
    return true;
}

void mapped_files_destroy(struct mapped_files *files) {
    if (!files)
        return;
    string_set_deinit(&files->paths);
    vec_deinit(&files->known);
    string_set_deinit(&files->warnings);
    key_set_deinit(&files->mappings);
    vec_deinit(&files->mapping_builds);
    pthread_mutex_destroy(&files->lock);
    free(files);
}

static bool is_after(struct timespec time, int64_t ms) {
    return ms != TIME_NONE && time_of_timespec(time) > ms;
}

/* The file that is at the path now, in *status and *out. */
static bool examine(struct mapped_files *files, const char *path, struct stat *status, struct answer *out,
                    struct err *err) {
    uint32_t id;
    *out = (struct answer){0};
    if (stat(path, status) != 0) {
        out->problem = errno == EACCES ? "cannot be read" : "is gone, or is on another host";
        return true;
    }
    if (!S_ISREG(status->st_mode)) {
        out->problem = "is not a regular file";
        return true;
    }
    if (!vec_reserve(&files->known, 1))
        return err_nomem(err);
    if (!string_set_add(&files->paths, path, strlen(path), &id, err))
        return false;
    if (id == files->known.len)
        files->known.at[files->known.len++] = (struct known_file){0};
    struct known_file *known = &files->known.at[id];
    if (!file_is_unchanged(&known->status, status)) {
        struct elf_file elf = {0};
        SCOPED(fd_scoped) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        /* Its state is taken after its content, so a change in between counts against it. */
        if (fd < 0 || !elf_file_read(fd, &elf, err) || fstat(fd, status) != 0) {
            out->problem = "cannot be read as a program or library";
            return fd < 0 || err->cause != ERR_NOMEM;
        }
        *known = (struct known_file){*status, elf.build_id};
    }
    out->build_id = known->build_id;
    out->lacks_build_id = !out->build_id.len;
    if (out->lacks_build_id)
        out->problem = "has no build id (link it with -Wl,--build-id)";
    return true;
}

/* A linker's new file often gets the old one's inode, so the change time is needed too. */
static bool try_own_path(struct mapped_files *files, const struct question *q, struct answer *out, struct err *err) {
    struct stat status;
    if (map_line_is_deleted(&q->mapping) || !q->mapping.inode) {
        *out = (struct answer){.problem = q->mapping.inode ? "was replaced or deleted while the program ran"
                                                           : "cannot be identified, as the dump has no inode for it"};
        return true;
    }
    if (!examine(files, q->path, &status, out, err))
        return false;
    if (out->problem || (status.st_ino == q->mapping.inode && !is_after(status.st_ctim, q->written_ms) &&
                         call_sites_fit(q->records, &q->mapping, q->path)))
        return true;
    bool is_overwritten = status.st_ino == q->mapping.inode && is_after(status.st_mtim, q->written_ms);
    *out = (struct answer){.problem = "has changed since the dump, or the dump is from another host",
                           .replaced_by = is_overwritten ? out->build_id : (struct build_id){0}};
    return true;
}

/* Remembers a good answer, and gives it again once the process shows that mapping as deleted. */
static bool try_earlier_dumps(struct mapped_files *files, const struct question *q, struct answer *answer,
                              struct err *err) {
    if (!q->layout)
        return true;
    const uint64_t place[] = {q->layout, q->mapping.start, q->mapping.offset, q->mapping.inode};
    uint64_t key = hash64(q->path, strlen(q->path), hash64(place, sizeof place, 0));
    uint32_t id = key_set_find(&files->mappings, key);
    if (id != ID_NONE && map_line_is_deleted(&q->mapping))
        *answer = (struct answer){.build_id = files->mapping_builds.at[id]};
    if (id != ID_NONE || answer->problem)
        return true;
    if (files->mapping_builds.len == MAX_REMEMBERED_MAPPINGS) {
        key_set_deinit(&files->mappings);
        files->mappings = (struct key_set){0};
        files->mapping_builds.len = 0;
    }
    return (vec_reserve(&files->mapping_builds, 1) || err_nomem(err)) && key_set_add(&files->mappings, key, &id, err) &&
           vec_push(&files->mapping_builds, answer->build_id);
}

/* The user vouches for a binary of the same name, unless it is known to be another build or its code shows that. */
static bool try_binaries(struct mapped_files *files, const struct question *q, struct answer *out, struct err *err) {
    for (const char *const *binary = files->binaries; out->problem && binary && *binary; binary++) {
        struct stat status;
        struct answer candidate;
        if (strcmp(path_base(*binary), path_base(q->path)) != 0)
            continue;
        if (!examine(files, *binary, &status, &candidate, err))
            return false;
        if (!candidate.problem && build_id_compare(&candidate.build_id, &out->replaced_by) != 0 &&
            !is_after(status.st_mtim, q->written_ms) && call_sites_fit(q->records, &q->mapping, *binary))
            *out = candidate;
    }
    return true;
}

static bool warn_once(struct mapped_files *files, const struct question *q, const struct answer *answer,
                      struct err *err) {
    char message[PATH_MAX + sizeof err->msg];
    uint32_t id;
    int len = snprintf(message, sizeof message, "%s %s, so its frames get no names%s", q->path, answer->problem,
                       answer->lacks_build_id ? "" : " unless the build that ran is given too");
    if (string_set_find(&files->warnings, message, (size_t)len) != ID_NONE || !call_sites_use(q->records, &q->mapping))
        return true;
    files->warn(files->context, message);
    return string_set_add(&files->warnings, message, (size_t)len, &id, err);
}

static bool add_answer(const struct question *q, const struct answer *answer, struct envelope *envelope,
                       struct err *err) {
    char note[sizeof MODULE_NOTE_REPLACED + sizeof(struct build_id_text)] = "", path[sizeof note + (2 * PATH_MAX)];
    if (answer->lacks_build_id)
        snprintf(note, sizeof note, MODULE_NOTE_NO_BUILD_ID "]");
    else if (answer->replaced_by.len)
        snprintf(note, sizeof note, MODULE_NOTE_REPLACED "%s]", text_of_build_id(&answer->replaced_by).s);
    else if (answer->problem)
        return true;
    snprintf(path, sizeof path, "%s%.*s", note, (int)q->mapping.written.len, q->mapping.written.data);
    return envelope_add_mapped_file(envelope, path, &answer->build_id, err);
}

/* A file that is still the one that ran shows that the dump was made on this host. */
static bool identify(struct mapped_files *files, const struct question *q, struct envelope *envelope, struct err *err) {
    struct answer answer;
    if (!try_own_path(files, q, &answer, err) || !try_earlier_dumps(files, q, &answer, err) ||
        (!answer.problem && !envelope_set_host(envelope, envelope->sender, err)) ||
        !try_binaries(files, q, &answer, err))
        return false;
    return (!answer.problem || warn_once(files, q, &answer, err)) && add_answer(q, &answer, envelope, err);
}

static uint64_t find_layout(struct bytes map) {
    struct bytes text;
    struct map_line line;
    for (struct lines lines = lines_over(map); lines_next(&lines, &text);)
        if (map_line_parse(text, &line) && bytes_are(line.path, "[vdso]"))
            return layout_of(line.start, 0);
    return 0;
}

bool mapped_files_read(struct mapped_files *files, struct bytes dump, int64_t written_ms, struct envelope *envelope,
                       struct err *err) {
    struct question q = {.written_ms = written_ms};
    struct bytes map;
    if (!memory_map_belongs_in(dump) || !memory_map_split(dump, &q.records, &map))
        return true;
    q.layout = find_layout(map);
    bool ok = true;
    pthread_mutex_lock(&files->lock);
    for (struct lines lines = lines_over(map); ok && memory_map_next_code(&lines, &q.mapping);)
        ok = !map_path_copy(q.mapping.path, q.path, sizeof q.path) || identify(files, &q, envelope, err);
    pthread_mutex_unlock(&files->lock);
    return ok;
}

const char *mapped_files_path(struct mapped_files *files, const struct build_id *build_id) {
    const char *path = NULL;
    pthread_mutex_lock(&files->lock);
    for (size_t i = 0; !path && build_id->len && i < files->known.len; i++)
        if (build_id_compare(&files->known.at[i].build_id, build_id) == 0)
            path = files->paths.items.at[i].text;
    pthread_mutex_unlock(&files->lock);
    return path;
}
