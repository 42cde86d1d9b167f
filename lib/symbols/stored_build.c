#include "lib/symbols/stored_build.h"

#include "lib/symbols/c_string.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* The seed of the index's checksum, which makes it the version of the index and of the cache as well. */
#define INDEX_VERSION 1

enum { HASH_BLOCK_BYTES = 256 * 1024 }; /* part of the stored format: each block's hash seeds the next one's */

void stored_build_deinit(struct stored_build *build) {
    vec_deinit(&build->parts.items);
    file_content_deinit(&build->index);
}

bool stored_build_file_path(const struct stored_build *build, uint64_t content, char out[static PATH_MAX],
                            struct err *err) {
    return path_format(out, err, "%s/" STORED_FILE_FORMAT, build->folder, content);
}

static bool read_file(struct cursor *c, const struct stored_build *build, struct stored_file *out, struct err *err) {
    uint64_t quality;
    if (!cursor_varint(c, "quality", &quality, err) || !cursor_u64le(c, "hash", &out->content, err) ||
        !cursor_c_string(c, "name", &out->name, err))
        return false;
    if (quality > SYMBOLS_DWARF)
        return err_set(err, ERR_MALFORMED, "a file has an unknown quality");
    out->quality = (enum symbol_quality)quality;
    return !quality || stored_build_file_path(build, out->content, out->path, err);
}

static bool read_index(struct stored_build *build, struct err *err) {
    struct cursor c = cursor_over(build->index.bytes);
    uint64_t has_dwarf;
    if (!cursor_u64le(&c, "checksum", &build->stamp, err))
        return false;
    if (hash64(c.base + c.pos, cursor_left(&c), INDEX_VERSION) != build->stamp)
        return err_set(err, ERR_MALFORMED, "its checksum is wrong");
    for (size_t role = 0; role < ROLE_COUNT; role++)
        if (!read_file(&c, build, &build->files[role], err))
            return false;
    if (!cursor_varint(&c, "DWARF flag", &has_dwarf, err))
        return false;
    build->has_dwarf = has_dwarf;
    return cursor_c_string(&c, "damage", &build->damage, err) && part_list_read(&c, &build->parts, err);
}

static void hold_nothing(struct stored_build *build) {
    for (size_t role = 0; role < ROLE_COUNT; role++)
        build->files[role] = (struct stored_file){.name = ""};
    build->has_dwarf = false;
    build->damage = "";
    build->parts.items.len = 0;
}

bool stored_build_load(const char *dir, const struct build_id *build_id, struct stored_build *out, struct err *err) {
    hold_nothing(out);
    char path[PATH_MAX];
    if (!dir || !build_id->len)
        return true;
    if (!path_format(out->folder, err, "%s/%s", dir, text_of_build_id(build_id).s) ||
        !path_format(path, err, "%s/" STORED_BUILD_INDEX, out->folder))
        return false;
    if (!file_load(path, &out->index, err))
        return err->cause == ERR_NOT_FOUND;
    if (read_index(out, err))
        return true;
    hold_nothing(out);
    if (err->cause != ERR_NOMEM)
        err->cause = ERR_DAMAGED;
    return err_prefix(err, "cannot read %s", path);
}

bool stored_build_save(const struct stored_build *build, struct err *err) {
    SCOPED(buf_deinit) struct buf index = {0};
    uint64_t checksum = 0;
    buf_u64le(&index, checksum);
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        buf_varint(&index, build->files[role].quality);
        buf_u64le(&index, build->files[role].content);
        buf_c_string(&index, build->files[role].name);
    }
    buf_varint(&index, build->has_dwarf);
    buf_c_string(&index, build->damage);
    part_list_write(&build->parts, &index);
    char path[PATH_MAX];
    if (!buf_ok(&index, err) || !path_format(path, err, "%s/" STORED_BUILD_INDEX, build->folder))
        return false;
    checksum = htole64(hash64(index.data + sizeof checksum, index.len - sizeof checksum, INDEX_VERSION));
    memcpy(index.data, &checksum, sizeof checksum);
    return file_replace(path, buf_bytes(&index), err);
}

static bool list_contents(const struct stored_build *build, struct key_set *out, struct err *err) {
    uint32_t id;
    for (size_t role = 0; role < ROLE_COUNT; role++)
        if (!key_set_add(out, build->files[role].content, &id, err))
            return false;
    for (size_t i = 0; i < build->parts.items.len; i++)
        if (!key_set_add(out, build->parts.items.at[i].content, &id, err))
            return false;
    return true;
}

static bool is_named(const char *name, const struct key_set *contents) {
    uint64_t content = strtoull(name, NULL, 16);
    return strcmp(name, STORED_BUILD_INDEX) == 0 || strcmp(name, STORED_BUILD_CACHE) == 0 ||
           strcmp(name, STORED_BUILD_CALLS) == 0 || (content && key_set_find(contents, content) != ID_NONE);
}

bool stored_build_sweep(const struct stored_build *build, struct err *err) {
    SCOPED(key_set_deinit) struct key_set contents = {0};
    if (!list_contents(build, &contents, err))
        return false;
    int fd = open(build->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || err_errno(err, "cannot list %s", build->folder);
    DIR *folder = fdopendir(fd);
    if (!folder) {
        close(fd);
        return err_nomem(err);
    }
    bool empty = stored_build_quality(build) == SYMBOLS_NONE;
    if (empty) /* first, so that it never names a file that is gone */
        unlinkat(fd, STORED_BUILD_INDEX, 0);
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_type != DT_DIR && (empty || !is_named(entry->d_name, &contents)))
            unlinkat(fd, entry->d_name, 0);
    closedir(folder);
    return !empty || rmdir(build->folder) == 0 || err_errno(err, "cannot remove %s", build->folder);
}

static size_t count_missing(const struct stored_build *build, const struct part **first) {
    size_t missing = 0;
    for (size_t i = 0; i < build->parts.items.len; i++)
        if (!build->parts.items.at[i].content && missing++ == 0)
            *first = &build->parts.items.at[i];
    return missing;
}

enum symbol_quality stored_build_quality(const struct stored_build *build) {
    const struct part *first;
    enum symbol_quality quality = build->files[stored_build_best(build)].quality;
    return quality == SYMBOLS_DWARF && count_missing(build, &first) ? SYMBOLS_PARTIAL : quality;
}

const char *stored_build_name(const struct stored_build *build) {
    for (size_t role = 0; role < ROLE_COUNT; role++)
        if (build->files[role].quality)
            return build->files[role].name;
    return NULL;
}

void stored_build_explain(const struct stored_build *build, struct buf *out) {
    const struct part *first = NULL;
    size_t missing = count_missing(build, &first);
    buf_printf(out, "%s", build->damage);
    if (!build->damage[0] && missing)
        part_explain_missing(first, missing, out);
}

struct job stored_build_job(const struct stored_build *build, enum job_kind kind) {
    const struct stored_file *program = &build->files[ROLE_PROGRAM], *best = &build->files[stored_build_best(build)];
    struct job job = JOB_INIT(kind, build->has_dwarf ? best->path : "");
    job.table_paths[0] = program->path;
    job.table_paths[1] = build->files[ROLE_DEBUG].path;
    job.parts = build->parts;
    job.parts_folder = build->folder;
    if (!build->folder[0])
        job.own_binary_path = best->path;
    return job;
}

static bool read_block(int fd, uint64_t offset, uint8_t *block, size_t *len, struct err *err) {
    for (*len = 0; *len < HASH_BLOCK_BYTES;) {
        ssize_t got = pread(fd, block + *len, HASH_BLOCK_BYTES - *len, (off_t)(offset + *len));
        if (got <= 0)
            return got == 0 || err_errno(err, "cannot read the file");
        *len += (size_t)got;
    }
    return true;
}

bool stored_file_hash(int fd, FILE *copy, uint64_t *content, struct err *err) {
    SCOPED(free_scoped) uint8_t *block = malloc(HASH_BLOCK_BYTES);
    if (!block)
        return err_nomem(err);
    uint64_t hash = 0;
    size_t len = HASH_BLOCK_BYTES;
    for (uint64_t offset = 0; len == HASH_BLOCK_BYTES; offset += len) {
        if (!read_block(fd, offset, block, &len, err))
            return false;
        if (copy && fwrite(block, 1, len, copy) != len)
            return err_errno(err, "cannot keep a copy of the file");
        hash = hash64(block, len, hash);
    }
    *content = hash ? hash : 1;
    return true;
}
