#include "lib/export/snapshot_history.h"

#include "lib/profile/envelope.h"

#include <inttypes.h>
#include <sha2.h>

#define MANIFEST_SUFFIX ".json"

#define EACH_FORMAT(ROW)                                                                                               \
    ROW(SNAPSHOT_MEMPROF, "memprof", ".memprof", "application/octet-stream")                                           \
    ROW(SNAPSHOT_PPROF, "pprof", ".pb.gz", "application/gzip")
#define AS_FORMAT(id, ...) [id] = {__VA_ARGS__},
#define AS_NAME(id, name, ...) [id] = (name),

const struct snapshot_format snapshot_formats[SNAPSHOT_FORMATS] = {EACH_FORMAT(AS_FORMAT)};
const char *const snapshot_format_names[SNAPSHOT_FORMATS + 1] = {EACH_FORMAT(AS_NAME)};

bool history_path(const struct history *history, uint64_t number, char out[static PATH_MAX], struct err *err) {
    return path_format(out, err, "%s/%06" PRIu64 "%s", history->folder, number, history->format->suffix);
}

bool history_manifest_path(const struct history *history, uint64_t number, char out[static PATH_MAX], struct err *err) {
    char snapshot[PATH_MAX];
    return history_path(history, number, snapshot, err) && path_format(out, err, "%s" MANIFEST_SUFFIX, snapshot);
}

static int compare_numbers(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

bool history_read(const char *snapshot_dir, const char *service, const struct snapshot_format *format,
                  struct history *out, struct err *err) {
    SCOPED(folder_listing_deinit) struct folder_listing listing = {0};
    out->format = format;
    if (!service_check(service, err) ||
        !path_format(out->latest, err, "%s/%s%s", snapshot_dir, service_file_name(service).s, format->suffix) ||
        !path_format(out->folder, err, "%s/" HISTORY_FOLDER "/%s", snapshot_dir, service_file_name(service).s) ||
        !folder_list(out->folder, &listing, err))
        return false;
    for (size_t i = 0; i < listing.names.len; i++) {
        char manifest[PATH_MAX];
        uint64_t number = strtoull(listing.names.at[i], NULL, 10);
        if (!history_manifest_path(out, number, manifest, err))
            return false;
        if (strcmp(path_base(manifest), listing.names.at[i]) == 0 && !vec_push(&out->numbers, number))
            return err_nomem(err);
    }
    if (out->numbers.len > 0)
        qsort(out->numbers.at, out->numbers.len, sizeof *out->numbers.at, compare_numbers);
    return true;
}

void history_deinit(struct history *history) {
    vec_deinit(&history->numbers);
}

bool history_manifest(const struct history *history, uint64_t number, json_t **out, struct err *err) {
    char path[PATH_MAX];
    SCOPED(file_content_deinit) struct file_content content = {0};
    if (!history_manifest_path(history, number, path, err) || !file_load(path, &content, err))
        return false;
    json_auto_t *manifest = NULL;
    struct err problem = {.msg = "not an object"};
    if (!json_parse(content.bytes, &manifest, &problem) && problem.cause == ERR_NOMEM)
        return err_nomem(err);
    if (!json_is_object(manifest))
        return err_set(err, ERR_DAMAGED, "%s is not a manifest: %s", path, problem.msg);
    *out = json_incref(manifest);
    return true;
}

bool history_load(const struct history *history, uint64_t number, const json_t *manifest, struct file_content *out,
                  struct err *err) {
    char path[PATH_MAX], checksum[SHA256_DIGEST_STRING_LENGTH];
    if (!history_path(history, number, path, err) || !file_load(path, out, err))
        return false;
    return strcmp(SHA256Data(out->bytes.data, out->bytes.len, checksum), json_text_at(manifest, "sha256")) == 0 ||
           err_set(err, ERR_DAMAGED, "%s does not match the checksum in its manifest; a reload makes the latest anew",
                   path);
}

bool history_hook_path(const struct history *history, char out[static PATH_MAX], struct err *err) {
    return path_format(out, err, "%s/.hook-due%s", history->folder, history->format->suffix);
}

/* A hard link needs no reading. A folder that was restored from a copy has none. */
static bool files_are_equal(const char *path, const char *other_path) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    SCOPED(file_content_deinit) struct file_content other_content = {0};
    struct stat file, other;
    struct err unreadable;
    if (stat(path, &file) != 0 || stat(other_path, &other) != 0 || file.st_size != other.st_size)
        return false;
    return file_is_same(&file, &other) ||
           (file_load(path, &content, &unreadable) && file_load(other_path, &other_content, &unreadable) &&
            content.bytes.len == other_content.bytes.len &&
            memcmp(content.bytes.data, other_content.bytes.data, content.bytes.len) == 0);
}

uint64_t history_published(const struct history *history) {
    for (size_t i = history->numbers.len; i-- > 0;) {
        char path[PATH_MAX];
        struct err too_long;
        if (history_path(history, history->numbers.at[i], path, &too_long) && files_are_equal(path, history->latest))
            return history->numbers.at[i];
    }
    return 0;
}
