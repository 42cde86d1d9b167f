#include "client/unit_profiles.h"

#include "lib/base/buf.h"
#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/memprof/indexed.h"
#include "lib/memprof/subset.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define INDEX_NAME "index.json"
#define SUFFIX ".memprof"

enum { MAX_STEM_BYTES = 100, FOLDER_MODE = 0777 };

void unit_profiles_deinit(struct unit_profiles *units) {
    for (size_t i = 0; i < units->functions.len; i++)
        key_set_deinit(&units->functions.at[i]);
    vec_deinit(&units->functions);
    string_set_deinit(&units->sources);
}

/* Resolves "." and ".." by the text alone, since the path is one of the machine that compiled. */
static void append_path(struct buf *out, const char *path) {
    if (*path == '/') {
        out->len = 0;
        buf_u8(out, '/');
    }
    for (size_t len; *path; path += len + (path[len] == '/')) {
        len = strcspn(path, "/");
        if (len == 0 || (len == 1 && *path == '.'))
            continue;
        size_t last = out->len;
        while (last > 0 && out->data[last - 1] != '/')
            last--;
        bool is_up = len == 2 && memcmp(path, "..", 2) == 0;
        bool after_up = out->len - last == 2 && memcmp(out->data + last, "..", 2) == 0;
        if (is_up && out->len > 0 && !after_up)
            out->len = last > 1 ? last - 1 : last;
        else
            buf_printf(out, "%s%.*s", out->len > last ? "/" : "", (int)len, path);
    }
}

bool unit_profiles_add(void *context, const struct compile_unit *unit, struct err *err) {
    struct unit_profiles *units = context;
    SCOPED(buf_deinit) struct buf path = {0};
    buf_printf(&path, "%s", "");
    append_path(&path, unit->folder);
    append_path(&path, unit->name);
    if (!vec_reserve(&units->functions, 1))
        return err_nomem(err);
    uint32_t source, id;
    if (!buf_ok(&path, err) || !string_set_add(&units->sources, path.data, path.len, &source, err))
        return false;
    if (source == units->functions.len)
        units->functions.at[units->functions.len++] = (struct key_set){0};
    for (size_t i = 0; i < unit->guid_count; i++)
        if (!key_set_add(&units->functions.at[source], unit->guids[i], &id, err))
            return false;
    return true;
}

/* The source's name comes from a binary, so only harmless characters of it are used; the hash tells sources apart. */
static void name_profile(const char *source, char name[static NAME_MAX]) {
    const char *base = path_base(source);
    size_t len = 0;
    for (; base[len] && len < MAX_STEM_BYTES; len++)
        name[len] = isalnum((unsigned char)base[len]) || (len > 0 && strchr(".-", base[len])) ? base[len] : '_';
    snprintf(name + len, NAME_MAX - len, ".%016" PRIx64 SUFFIX, hash64(source, strlen(source), 0));
}

static bool replace_if_changed(const char *folder, const char *name, struct bytes content, bool *changed,
                               struct err *err) {
    char path[PATH_MAX];
    SCOPED(file_content_deinit) struct file_content old = {0};
    if (!path_format(path, err, "%s/%s", folder, name))
        return false;
    *changed = !file_load(path, &old, err) || old.bytes.len != content.len ||
               memcmp(old.bytes.data, content.data, content.len) != 0;
    return !*changed || file_replace(path, content, err);
}

static bool write_profile(const struct memprof *whole, const struct key_set *functions, unsigned version,
                          const char *folder, const char *name, bool *changed, struct err *err) {
    SCOPED(memprof_deinit) struct memprof subset = {0};
    SCOPED(free_scoped) char *data = NULL;
    size_t len;
    SCOPED(stream_scoped) FILE *stream = open_memstream(&data, &len);
    if (!stream)
        return err_nomem(err);
    return memprof_subset(whole, functions->keys.at, functions->keys.len, &subset, err) &&
           indexed_write(&subset, version, subset.schema, stream, err) && file_flush(stream, name, err) &&
           replace_if_changed(folder, name, (struct bytes){(const uint8_t *)data, len}, changed, err);
}

/* A name is removed only if it is what its source would be given, so a damaged index can lead nowhere else. */
static bool remove_stale(json_t *old_index, const json_t *index, const char *folder, struct err *err) {
    const char *source;
    json_t *old_name;
    json_object_foreach (old_index, source, old_name) {
        char name[NAME_MAX], path[PATH_MAX];
        name_profile(source, name);
        if (json_object_get(index, source) || strcmp(name, json_text_at(old_index, source)) != 0)
            continue;
        if (!path_format(path, err, "%s/%s", folder, name))
            return false;
        if (unlink(path) != 0 && errno != ENOENT)
            return err_errno(err, "cannot remove %s", path);
    }
    return true;
}

/* The profiles are in place before the index names them, and go only after it has stopped to. */
static bool write_index(const json_t *index, const char *folder, struct err *err) {
    char path[PATH_MAX];
    if (!path_format(path, err, "%s/" INDEX_NAME, folder))
        return false;
    SCOPED(file_content_deinit) struct file_content old_text = {0};
    json_auto_t *old_index = NULL;
    if (!(file_load(path, &old_text, err) && json_parse(old_text.bytes, &old_index, err)) && err->cause == ERR_NOMEM)
        return false;
    SCOPED(buf_deinit) struct buf text = {0};
    if (!json_write(index, JSON_INDENT(2) | JSON_SORT_KEYS, &text, err))
        return false;
    buf_u8(&text, '\n');
    bool changed;
    return buf_ok(&text, err) && replace_if_changed(folder, INDEX_NAME, buf_bytes(&text), &changed, err) &&
           remove_stale(old_index, index, folder, err);
}

bool unit_profiles_write(const struct unit_profiles *units, const struct memprof *whole, unsigned version,
                         const char *folder, size_t *changed, struct err *err) {
    json_auto_t *index = json_object();
    if (!index)
        return err_nomem(err);
    if (!file_make_folders(folder, FOLDER_MODE, err))
        return false;
    *changed = 0;
    for (size_t i = 0; i < units->functions.len; i++) {
        json_auto_t *source = json_of_text(units->sources.items.at[i].text);
        if (!source)
            return err_nomem(err);
        char name[NAME_MAX];
        bool differs;
        name_profile(json_string_value(source), name);
        if (!write_profile(whole, &units->functions.at[i], version, folder, name, &differs, err) ||
            !json_put(index, json_string_value(source), json_string(name), err))
            return false;
        *changed += differs;
    }
    return write_index(index, folder, err);
}
