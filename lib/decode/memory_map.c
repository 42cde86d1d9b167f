#include "lib/decode/memory_map.h"

#include "lib/decode/scan.h"

static bool scan_title(struct cursor *line) {
    return scan_text(line, "heap_v2/") || scan_text(line, "heap profile:") || scan_text(line, "%warn");
}

static bool scan_heading(struct cursor *line) {
    return scan_text(line, "MAPPED_LIBRARIES:") || scan_text(line, "--- Memory map: ---");
}

bool memory_map_is_boundary(struct cursor line) {
    return scan_title(&line) || scan_heading(&line);
}

bool memory_map_belongs_in(struct bytes dump) {
    struct lines lines = lines_over(dump);
    for (struct bytes text; lines_next(&lines, &text);) {
        struct cursor line = cursor_over(text);
        if (!scan_end(&line))
            return scan_title(&line);
    }
    return false;
}

bool memory_map_split(struct bytes dump, struct bytes *records, struct bytes *map) {
    /* From the end, because the map is a small part of a dump. */
    for (size_t end = dump.len; end > 0;) {
        const uint8_t *newline = memrchr(dump.data, '\n', end);
        if (!newline)
            break;
        size_t start = (size_t)(newline - dump.data) + 1;
        struct cursor line = {.base = dump.data, .len = end, .pos = start};
        if (scan_heading(&line)) {
            *records = (struct bytes){dump.data, start};
            *map = (struct bytes){dump.data + end, dump.len - end};
            return true;
        }
        end = start - 1;
    }
    return false;
}

/* "r-xp 00001000 fe:01 1234" */
static bool scan_kernel_columns(struct cursor *c, struct map_line *line) {
    enum { PERMISSION_LETTERS = 4, EXECUTE_AT = 2 };
    uint64_t major, minor;
    struct bytes permissions = scan_word(c);
    if (permissions.len != PERMISSION_LETTERS)
        return false;
    line->executable = permissions.data[EXECUTE_AT] == 'x';
    return scan_hex(c, &line->offset) && scan_hex(c, &major) && scan_text(c, ":") && scan_hex(c, &minor) &&
           scan_decimal(c, &line->inode);
}

bool map_line_parse(struct bytes text, struct map_line *out) {
    static const char deleted[] = " (deleted)";
    struct cursor c = cursor_over(text);
    struct map_line line = {.executable = true};
    if (!scan_hex(&c, &line.start) || !scan_text(&c, "-") || !scan_hex(&c, &line.end) || line.end < line.start)
        return false;
    if (!scan_text(&c, ":") && !scan_kernel_columns(&c, &line))
        return false;
    line.path = line.written = scan_rest(&c);
    if (bytes_end_with(line.path, deleted))
        line.path.len -= strlen(deleted);
    *out = line;
    return true;
}

bool memory_map_next_code(struct lines *map, struct map_line *out) {
    for (struct bytes text; lines_next(map, &text);)
        if (map_line_parse(text, out) && out->executable && out->path.len && out->path.data[0] != '[')
            return true;
    return false;
}

bool map_path_copy(struct bytes path, char *out, size_t out_bytes) {
    if (path.len >= out_bytes)
        return false;
    memcpy(out, path.data, path.len);
    out[path.len] = '\0';
    return true;
}
