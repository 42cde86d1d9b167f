#include "lib/runtime/common/symbol_files.h"

#include "lib/base/file.h"
#include "lib/base/scan.h"
#include "lib/runtime/common/region.h"

#include <sys/param.h>

enum { MAX_STRINGS_BYTES = 64 << 20, MAX_BUILD_FOLDERS = 64 };

struct file_search {
    const struct binary *binary;
    char folder[PATH_MAX]; /* the binary's */
    const char *name;
    enum symbol_quality held;
    symbol_file_fn *visit;
    void *context;
};

static bool open_debug_file(const struct file_search *search, const char *path, struct binary *out) {
    return binary_open(out, path) && build_id_compare(&out->build_id, &search->binary->build_id) == 0 &&
           out->quality > search->binary->quality;
}

static bool open_by_name(const struct file_search *search, const char *root, const char *between, struct binary *out) {
    char path[PATH_MAX];
    struct err too_long;
    const char *link = search->binary->debug_link;
    return path_format(path, &too_long, "%s%s/%s%s%s", root, search->folder, between, link[0] ? link : search->name,
                       link[0] ? "" : ".debug") &&
           open_debug_file(search, path, out);
}

/* Where debuggers look. */
static bool find_debug_file(const struct file_search *search, struct binary *out) {
    char path[sizeof "/usr/lib/debug/.build-id//.debug" + sizeof(struct build_id_text)];
    struct build_id_text hex = text_of_build_id(&search->binary->build_id);
    snprintf(path, sizeof path, "/usr/lib/debug/.build-id/%.2s/%s.debug", hex.s, hex.s + 2);
    return open_by_name(search, "", "", out) || open_by_name(search, "", ".debug/", out) ||
           open_by_name(search, "/usr/lib/debug", "", out) || open_debug_file(search, path, out);
}

static bool open_under(struct binary *part, const char *folder, const char *name, const char *suffix) {
    char path[PATH_MAX];
    struct err too_long;
    return path_format(path, &too_long, "%s/%s%s", folder, name, suffix) && binary_open(part, path);
}

static bool visit_dwo(struct file_search *search, const char *name, const char *const *folders, size_t folder_count) {
    SCOPED(binary_deinit) struct binary part = BINARY_INIT;
    bool found = open_under(&part, name[0] == '/' ? "" : search->folder, name, "");
    for (size_t i = 0; !found && name[0] != '/' && i < folder_count; i++)
        found = open_under(&part, folders[i], name, "");
    found = found || open_under(&part, search->folder, path_base(name), "");
    return !found || search->visit(search->context, &(struct symbol_file){&part, path_base(name), true}, &search->held);
}

/* With split DWARF, a binary's strings are little else than the names of its .dwo files and the folders in which
 * they were compiled. That saves reading DWARF inside the host; the daemon checks that each file belongs. */
static bool visit_dwos(struct file_search *search, const struct binary *file) {
    SCOPED(region_deinit) struct region strings = {0};
    const char *folders[MAX_BUILD_FOLDERS];
    size_t folder_count = 0;
    struct err unreadable;
    if (!region_read(&strings, file->fd, file->strings_offset, MIN(file->strings_bytes, MAX_STRINGS_BYTES),
                     &unreadable) ||
        !region_append(&strings, "", 1, &unreadable))
        return true;
    const char *first = (const char *)strings.data, *end = first + strings.len;
    for (int pass = 0; pass < 2; pass++) {
        for (const char *text = first; text < end; text += strlen(text) + 1) {
            bool is_part = bytes_end_with((struct bytes){(const uint8_t *)text, strlen(text)}, ".dwo");
            if (pass == 0 && !is_part && text[0] == '/' && folder_count < MAX_BUILD_FOLDERS)
                folders[folder_count++] = text;
            if (pass == 1 && is_part && !visit_dwo(search, text, folders, folder_count))
                return false;
        }
    }
    return true;
}

static bool visit_package(struct file_search *search) {
    SCOPED(binary_deinit) struct binary package = BINARY_INIT;
    char name[NAME_MAX + sizeof ".dwp"];
    snprintf(name, sizeof name, "%s.dwp", search->name);
    return !open_under(&package, search->folder, search->name, ".dwp") ||
           search->visit(search->context, &(struct symbol_file){&package, name, true}, &search->held);
}

static bool visit_with_parts(struct file_search *search, const struct binary *file) {
    /* Whether DWARF has parts, only the daemon can tell. */
    enum symbol_quality least = MIN(file->quality, SYMBOLS_PARTIAL);
    if (least > search->held) {
        search->held = least;
        if (!search->visit(search->context, &(struct symbol_file){file, search->name, false}, &search->held))
            return false;
    }
    if (file->quality != SYMBOLS_DWARF)
        return true;
    return (search->held != SYMBOLS_PARTIAL || visit_package(search)) &&
           (search->held != SYMBOLS_PARTIAL || visit_dwos(search, file));
}

bool symbol_files_visit(const struct binary *binary, const char *path, enum symbol_quality held, symbol_file_fn *visit,
                        void *context) {
    struct file_search search = {
        .binary = binary, .name = path_base(path), .held = held, .visit = visit, .context = context};
    SCOPED(binary_deinit) struct binary debug = BINARY_INIT;
    snprintf(search.folder, sizeof search.folder, "%.*s", (int)MAX(search.name - path, 1) - 1, path);
    return visit_with_parts(&search, binary) &&
           (binary->quality == SYMBOLS_DWARF || !find_debug_file(&search, &debug) || visit_with_parts(&search, &debug));
}
