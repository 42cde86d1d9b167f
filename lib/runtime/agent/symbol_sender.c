#include "lib/runtime/agent/symbol_sender.h"

#include "lib/base/file.h"
#include "lib/decode/memory_map.h"
#include "lib/decode/protobuf.h"
#include "lib/decode/scan.h"
#include "lib/runtime/common/binary.h"

#include <sys/param.h>

enum { RECEIPT_WANTED = 7 };
enum { WANTED_BUILD_ID = 1, WANTED_HELD };
enum { FILE_NAME = 1, FILE_PART_OF, FILE_SIZE };
enum { MAX_STRINGS_BYTES = 64 << 20, MAX_BUILD_FOLDERS = 64 };

/* Compared as bytes, so it has no padding. */
struct want {
    struct build_id build_id;
    uint8_t held;
};

/* The work for one wanted build id. */
struct errand {
    struct link *link;
    struct want want;
    char folder[PATH_MAX]; /* the binary's */
    const char *name;
    struct binary binary, debug;
};

static void errand_deinit(struct errand *errand) {
    binary_deinit(&errand->binary);
    binary_deinit(&errand->debug);
}

static bool open_matching(const struct errand *errand, struct binary *binary, const char *path) {
    return binary_open(binary, path) && build_id_compare(&binary->build_id, &errand->want.build_id) == 0;
}

/* The program's own file stays readable after it was replaced. */
static bool find_binary(struct errand *errand, struct bytes map) {
    struct lines lines = lines_over(map);
    for (struct map_line line; memory_map_next_code(&lines, &line);) {
        if (!map_path_copy(line.path, errand->folder, sizeof errand->folder))
            continue;
        if (open_matching(errand, &errand->binary, errand->folder) ||
            (map_line_is_deleted(&line) && open_matching(errand, &errand->binary, "/proc/thread-self/exe"))) {
            errand->name = path_base(errand->folder);
            errand->folder[MAX(errand->name - errand->folder, 1) - 1] = '\0';
            return true;
        }
    }
    return false;
}

static bool try_debug_file(struct errand *errand, const char *root, const char *between) {
    char path[PATH_MAX];
    struct err too_long;
    const char *link = errand->binary.debug_link;
    return path_format(path, &too_long, "%s%s/%s%s%s", root, errand->folder, between, link[0] ? link : errand->name,
                       link[0] ? "" : ".debug") &&
           open_matching(errand, &errand->debug, path) && errand->debug.quality > errand->binary.quality;
}

/* Where debuggers look. */
static bool find_debug_file(struct errand *errand) {
    char path[PATH_MAX];
    struct build_id_text hex = text_of_build_id(&errand->want.build_id);
    snprintf(path, sizeof path, "/usr/lib/debug/.build-id/%.2s/%s.debug", hex.s, hex.s + 2);
    return try_debug_file(errand, "", "") || try_debug_file(errand, "", ".debug/") ||
           try_debug_file(errand, "/usr/lib/debug", "") || open_matching(errand, &errand->debug, path);
}

static bool send_file(struct errand *errand, const struct binary *file, const char *name, bool is_part,
                      struct err *err) {
    struct link *link = errand->link;
    message_begin(&link->request, CLIENT_SYMBOL_FILE);
    message_text(&link->request, FILE_NAME, text_is_plain(name) ? name : "");
    if (is_part)
        message_bytes(&link->request, FILE_PART_OF, errand->want.build_id.bytes, errand->want.build_id.len);
    message_number(&link->request, FILE_SIZE, file->size);
    if (link_send_file(link, file->fd, file->size, err))
        return true;
    if (link->refused && link->settings->verbose)
        runtime_say("%s: %s", name, err->msg);
    return link->refused;
}

static bool open_under(struct binary *part, const char *folder, const char *name) {
    char path[PATH_MAX];
    struct err too_long;
    return path_format(path, &too_long, "%s/%s", folder, name) && binary_open(part, path);
}

static bool send_part(struct errand *errand, const char *name, const char *const *folders, size_t folder_count,
                      struct err *err) {
    SCOPED(binary_deinit) struct binary part = BINARY_INIT;
    bool found = open_under(&part, name[0] == '/' ? "" : errand->folder, name);
    for (size_t i = 0; !found && name[0] != '/' && i < folder_count; i++)
        found = open_under(&part, folders[i], name);
    found = found || open_under(&part, errand->folder, path_base(name));
    return !found || send_file(errand, &part, path_base(name), true, err);
}

/* With split DWARF, a binary's strings are little else than the names of its .dwo files and the folders in which
 * they were compiled. That saves reading DWARF inside the host; the daemon checks that each file belongs. */
static bool send_parts(struct errand *errand, const struct binary *file, struct err *err) {
    SCOPED(region_deinit) struct region strings = {0};
    const char *folders[MAX_BUILD_FOLDERS];
    size_t folder_count = 0;
    if (!region_read(&strings, file->fd, file->strings_offset, MIN(file->strings_bytes, MAX_STRINGS_BYTES), err) ||
        !region_append(&strings, "", 1, err))
        return false;
    const char *first = (const char *)strings.data, *end = first + strings.len;
    for (int pass = 0; pass < 2; pass++) {
        for (const char *text = first; text < end; text += strlen(text) + 1) {
            bool is_part = bytes_end_with((struct bytes){(const uint8_t *)text, strlen(text)}, ".dwo");
            if (pass == 0 && !is_part && text[0] == '/' && folder_count < MAX_BUILD_FOLDERS)
                folders[folder_count++] = text;
            if (pass == 1 && is_part && !send_part(errand, text, folders, folder_count, err))
                return false;
        }
    }
    return true;
}

/* Sends a file that is better than what the daemon holds, then the parts that it lacks. */
static bool offer(struct errand *errand, const struct binary *file, struct err *err) {
    static const char partial[] = "\"partial\"";
    const struct region *answer = &errand->link->answer;
    bool lacks_parts = errand->want.held == SYMBOLS_PARTIAL;
    if (!lacks_parts && file->quality > errand->want.held) {
        if (!send_file(errand, file, errand->name, false, err))
            return false;
        lacks_parts = answer->len && memmem(answer->data, answer->len, partial, strlen(partial));
    }
    return !lacks_parts || send_parts(errand, file, err);
}

static bool run_errand(struct link *link, const struct want *want, struct bytes map, struct err *err) {
    SCOPED(errand_deinit) struct errand errand = {
        .link = link, .want = *want, .binary = BINARY_INIT, .debug = BINARY_INIT};
    if (!find_binary(&errand, map))
        return true;
    return offer(&errand, &errand.binary, err) &&
           (errand.binary.quality == SYMBOLS_DWARF || !find_debug_file(&errand) || offer(&errand, &errand.debug, err));
}

static bool read_want(struct cursor message, struct want *out, struct err *err) {
    *out = (struct want){0};
    for (struct protobuf_field field; cursor_left(&message);) {
        if (!protobuf_next(&message, &field, err))
            return false;
        if (field.number == WANTED_BUILD_ID)
            out->build_id = build_id_of(protobuf_bytes(&field).data, protobuf_bytes(&field).len);
        if (field.number == WANTED_HELD)
            out->held = (uint8_t)field.value;
    }
    return true;
}

static bool was_offered(const struct region *offers, const struct want *want) {
    for (size_t at = 0; at < offers->len; at += sizeof *want)
        if (memcmp(offers->data + at, want, sizeof *want) == 0)
            return true;
    return false;
}

bool symbol_sender_run(struct symbol_sender *sender, struct link *link, struct bytes map, struct err *err) {
    /* Only the last Receipt's wants are remembered, so a daemon that has lost a file gets it again. */
    SCOPED(region_deinit) struct region receipt = link->receipt, before = sender->offers;
    link->receipt = sender->offers = (struct region){0};
    struct cursor message = cursor_over(region_bytes(&receipt));
    for (struct protobuf_field field; cursor_left(&message);) {
        struct want want;
        if (!protobuf_next(&message, &field, err))
            return false;
        if (field.number == RECEIPT_WANTED &&
            !(read_want(field.body, &want, err) &&
              (!want.build_id.len || was_offered(&before, &want) || run_errand(link, &want, map, err)) &&
              region_append(&sender->offers, &want, sizeof want, err)))
            return false;
    }
    return true;
}
