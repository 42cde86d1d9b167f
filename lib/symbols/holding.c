#include "lib/symbols/holding.h"

#include "lib/symbols/c_string.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* The seed of the index's checksum, which makes it the version of the index and of the cache as well. */
#define INDEX_VERSION 1

enum { HASH_BLOCK_BYTES = 256 * 1024 }; /* part of the stored format: each block's hash seeds the next one's */

void holding_deinit(struct holding *holding) {
    vec_deinit(&holding->parts.items);
    file_content_deinit(&holding->index);
}

bool holding_file_path(const struct holding *holding, uint64_t content, char out[static PATH_MAX], struct err *err) {
    return path_format(out, err, "%s/" HELD_FILE_FORMAT, holding->folder, content);
}

static bool read_file(struct cursor *c, const struct holding *holding, struct held_file *out, struct err *err) {
    uint64_t quality;
    if (!cursor_varint(c, "quality", &quality, err) || !cursor_u64le(c, "hash", &out->content, err) ||
        !cursor_c_string(c, "name", &out->name, err))
        return false;
    if (quality > SYMBOLS_DWARF)
        return err_set(err, ERR_MALFORMED, "a file has an unknown quality");
    out->quality = (enum symbol_quality)quality;
    return !quality || holding_file_path(holding, out->content, out->path, err);
}

static bool read_index(struct holding *holding, struct err *err) {
    struct cursor c = cursor_over(holding->index.bytes);
    uint64_t has_dwarf;
    if (!cursor_u64le(&c, "checksum", &holding->stamp, err))
        return false;
    if (hash64(c.base + c.pos, cursor_left(&c), INDEX_VERSION) != holding->stamp)
        return err_set(err, ERR_MALFORMED, "its checksum is wrong");
    for (size_t role = 0; role < ROLE_COUNT; role++)
        if (!read_file(&c, holding, &holding->files[role], err))
            return false;
    if (!cursor_varint(&c, "DWARF flag", &has_dwarf, err))
        return false;
    holding->has_dwarf = has_dwarf;
    return cursor_c_string(&c, "damage", &holding->damage, err) && part_list_read(&c, &holding->parts, err);
}

static void hold_nothing(struct holding *holding) {
    for (size_t role = 0; role < ROLE_COUNT; role++)
        holding->files[role] = (struct held_file){.name = ""};
    holding->has_dwarf = false;
    holding->damage = "";
    holding->parts.items.len = 0;
}

bool holding_load(const char *dir, const struct build_id *build_id, struct holding *out, struct err *err) {
    hold_nothing(out);
    char path[PATH_MAX];
    if (!dir || !build_id->len)
        return true;
    if (!path_format(out->folder, err, "%s/%s", dir, text_of_build_id(build_id).s) ||
        !path_format(path, err, "%s/" HOLDING_INDEX, out->folder))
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

bool holding_save(const struct holding *holding, struct err *err) {
    SCOPED(buf_deinit) struct buf index = {0};
    uint64_t checksum = 0;
    buf_u64le(&index, checksum);
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        buf_varint(&index, holding->files[role].quality);
        buf_u64le(&index, holding->files[role].content);
        buf_c_string(&index, holding->files[role].name);
    }
    buf_varint(&index, holding->has_dwarf);
    buf_c_string(&index, holding->damage);
    part_list_write(&holding->parts, &index);
    char path[PATH_MAX];
    if (!buf_ok(&index, err) || !path_format(path, err, "%s/" HOLDING_INDEX, holding->folder))
        return false;
    checksum = htole64(hash64(index.data + sizeof checksum, index.len - sizeof checksum, INDEX_VERSION));
    memcpy(index.data, &checksum, sizeof checksum);
    return file_replace(path, buf_bytes(&index), err);
}

static bool list_contents(const struct holding *holding, struct key_set *out, struct err *err) {
    uint32_t id;
    for (size_t role = 0; role < ROLE_COUNT; role++)
        if (!key_set_add(out, holding->files[role].content, &id, err))
            return false;
    for (size_t i = 0; i < holding->parts.items.len; i++)
        if (!key_set_add(out, holding->parts.items.at[i].content, &id, err))
            return false;
    return true;
}

static bool is_named(const char *name, const struct key_set *contents) {
    uint64_t content = strtoull(name, NULL, 16);
    return strcmp(name, HOLDING_INDEX) == 0 || strcmp(name, HOLDING_CACHE) == 0 ||
           (content && key_set_find(contents, content) != ID_NONE);
}

bool holding_sweep(const struct holding *holding, struct err *err) {
    SCOPED(key_set_deinit) struct key_set contents = {0};
    if (!list_contents(holding, &contents, err))
        return false;
    int fd = open(holding->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || err_errno(err, "cannot list %s", holding->folder);
    DIR *folder = fdopendir(fd);
    if (!folder) {
        close(fd);
        return err_nomem(err);
    }
    bool empty = holding_quality(holding) == SYMBOLS_NONE;
    if (empty) /* first, so that it never names a file that is gone */
        unlinkat(fd, HOLDING_INDEX, 0);
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_type != DT_DIR && (empty || !is_named(entry->d_name, &contents)))
            unlinkat(fd, entry->d_name, 0);
    closedir(folder);
    return !empty || rmdir(holding->folder) == 0 || err_errno(err, "cannot remove %s", holding->folder);
}

static size_t count_missing(const struct holding *holding, const struct part **first) {
    size_t missing = 0;
    for (size_t i = 0; i < holding->parts.items.len; i++)
        if (!holding->parts.items.at[i].content && missing++ == 0)
            *first = &holding->parts.items.at[i];
    return missing;
}

enum symbol_quality holding_quality(const struct holding *holding) {
    const struct part *first;
    enum symbol_quality quality = holding->files[holding_best(holding)].quality;
    return quality == SYMBOLS_DWARF && count_missing(holding, &first) ? SYMBOLS_PARTIAL : quality;
}

const char *holding_name(const struct holding *holding) {
    for (size_t role = 0; role < ROLE_COUNT; role++)
        if (holding->files[role].quality)
            return holding->files[role].name;
    return NULL;
}

void holding_explain(const struct holding *holding, struct buf *out) {
    const struct part *first = NULL;
    size_t missing = count_missing(holding, &first);
    buf_printf(out, "%s", holding->damage);
    if (!holding->damage[0] && missing)
        part_explain_missing(first, missing, out);
}

struct job holding_job(const struct holding *holding, enum job_kind kind) {
    const struct held_file *program = &holding->files[ROLE_PROGRAM], *best = &holding->files[holding_best(holding)];
    struct job job = JOB_INIT(kind, holding->has_dwarf ? best->path : "");
    job.table_paths[0] = program->path;
    job.table_paths[1] = holding->files[ROLE_DEBUG].path;
    job.parts = holding->parts;
    job.parts_folder = holding->folder;
    if (!holding->folder[0])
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

bool held_file_hash(int fd, FILE *copy, uint64_t *content, struct err *err) {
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
