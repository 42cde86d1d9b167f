#include "client/source_finder.h"

#include "client/command.h"
#include "lib/base/folder.h"
#include "lib/base/text.h"
#include "lib/symbols/download.h"
#include "lib/symbols/elf_file.h"

#include <md5.h>

enum { SOURCE_MAX_BYTES = 256 << 20 };

const struct param_spec source_finder_params[] = {
    {.name = "source-dir",
     .value = "DIR",
     .repeats = true,
     .help = "a checkout in which to look for the files, by ever shorter ends of their recorded paths"},
    {.name = "debuginfod", .value = "URL", .help = "servers to ask for the files; by default DEBUGINFOD_URLS"},
    {0},
};

bool source_finder_check(const struct source_finder *finder, struct err *err) {
    const char *folder;
    struct stat status;
    for (size_t at = 0; (folder = params_next(finder->options, "source-dir", &at));)
        if (stat(folder, &status) != 0 || !S_ISDIR(status.st_mode))
            return err_set(err, ERR_USAGE, "--source-dir: %s is not a folder", folder);
    return true;
}

void source_finder_deinit(struct source_finder *finder) {
    if (finder->downloads[0])
        folder_remove(finder->downloads);
}

/* A checkout with other line ends than the build's has the same lines. */
static bool fits_checksum(struct bytes content, const char *md5) {
    static const char *const line_ends[] = {"\n", "\r\n"};
    char hex[MD5_DIGEST_STRING_LENGTH];
    bool fits = !md5[0] || strcmp(MD5Data(content.data, content.len, hex), md5) == 0;
    for (size_t i = 0; !fits && i < COUNT_OF(line_ends); i++) {
        struct lines lines = lines_over(content);
        MD5_CTX sum;
        MD5Init(&sum);
        for (struct bytes line; lines_next(&lines, &line);) {
            MD5Update(&sum, line.data, line.len);
            if (cursor_left(&lines.input) || content.data[content.len - 1] == '\n')
                MD5Update(&sum, (const uint8_t *)line_ends[i], strlen(line_ends[i]));
        }
        fits = strcmp(MD5End(&sum, hex), md5) == 0;
    }
    return fits;
}

/* A sender chose the path, so it may name a pipe or a device. A file that does not fit leaves its name as the origin.
 */
static bool try_path(const char *path, const char *name, const char *md5, struct found_source *out) {
    SCOPED(fd_scoped) int fd = -1;
    struct stat status;
    struct err unreadable;
    file_content_deinit(&out->content);
    out->content = (struct file_content){0};
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        status.st_size > SOURCE_MAX_BYTES || !elf_file_open(path, &fd, &unreadable) ||
        !file_load_fd(fd, path, &out->content, &unreadable))
        return false;
    bool fits = fits_checksum(out->content.bytes, md5);
    if (fits || !out->origin[0])
        snprintf(out->origin, sizeof out->origin, "%s", name);
    return fits;
}

static bool try_folder(const char *folder, struct wanted_source wanted, struct found_source *out) {
    char path[PATH_MAX];
    struct err too_long;
    for (const char *end = wanted.path; end; end = strchr(end, '/')) {
        end += strspn(end, "/");
        if (path_format(path, &too_long, "%s/%s", folder, end) && try_path(path, path, wanted.md5, out))
            return true;
    }
    return false;
}

static bool make_download_folder(struct source_finder *finder, struct err *err) {
    const char *parent = getenv("TMPDIR");
    char path[PATH_MAX];
    if (finder->downloads[0])
        return true;
    if (!path_format(path, err, "%s/memprofctl-XXXXXX", parent && parent[0] ? parent : P_tmpdir))
        return false;
    return mkdtemp(path) ? path_format(finder->downloads, err, "%s", path) : err_errno(err, "cannot make %s", path);
}

/* The protocol knows files by their absolute paths. Servers that fail are not asked again. */
static bool try_servers(struct source_finder *finder, struct wanted_source wanted, struct found_source *out) {
    const char *urls = params_get(finder->options, "debuginfod");
    urls = urls ? urls : getenv("DEBUGINFOD_URLS");
    if (!urls || !urls[0] || finder->servers_failed || !wanted.build_id[0] || wanted.path[0] != '/')
        return false;
    const struct download download = {.urls = urls,
                                      .folder = finder->downloads,
                                      .kind = "source",
                                      .build_id = wanted.build_id,
                                      .source_path = wanted.path};
    SCOPED(buf_deinit) struct buf path = {0};
    struct err err;
    if (make_download_folder(finder, &err) && symbols_download(&download, &path, &err))
        return try_path((const char *)path.data, "debuginfod", wanted.md5, out);
    finder->servers_failed = err.cause != ERR_NOT_FOUND && err.cause != ERR_IO;
    if (err.cause != ERR_NOT_FOUND)
        command_say("warning: %s", err.msg);
    return false;
}

bool source_find(struct source_finder *finder, struct wanted_source wanted, struct found_source *out, struct err *err) {
    const char *folder;
    if (!wanted.path[0])
        return err_set(err, ERR_NOT_FOUND, "its file is not known; `memprofctl doctor` says what the symbols lack");
    for (size_t at = 0; (folder = params_next(finder->options, "source-dir", &at));)
        if (try_folder(folder, wanted, out))
            return true;
    if (try_path(wanted.path, wanted.path, wanted.md5, out) || try_servers(finder, wanted, out))
        return true;
    if (out->origin[0])
        return err_set(err, ERR_NOT_FOUND,
                       "%.800s is not the version that was compiled; give a checkout of that one with --source-dir",
                       out->origin);
    return err_set(err, ERR_NOT_FOUND, "the file was not found; give a checkout with --source-dir");
}
