#include "lib/base/memory_map.h"

#include "lib/base/scan.h"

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
    enum { SEARCHED_BYTES = 4096 };
    struct lines lines = lines_over((struct bytes){dump.data, dump.len < SEARCHED_BYTES ? dump.len : SEARCHED_BYTES});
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

static bool is_anonymous(const struct map_line *line) {
    struct cursor path = cursor_over(line->path);
    return !line->path.len || scan_text(&path, "[anon") || scan_text(&path, "/anon_hugepage") ||
           scan_text(&path, "/memfd:");
}

static bool is_same_file(const struct map_line *a, const struct map_line *b) {
    return a->inode == b->inode && a->path.len == b->path.len && memcmp(a->path.data, b->path.data, a->path.len) == 0;
}

/* Steps *end, the start of a line, back to the nearest mapping that is not anonymous. */
static bool previous_file(const struct lines *map, size_t *end, struct map_line *out) {
    while (*end > 0) {
        const uint8_t *base = map->input.base, *newline = memrchr(base, '\n', *end - 1);
        size_t start = newline ? (size_t)(newline - base) + 1 : 0;
        struct lines one = lines_over((struct bytes){base + start, *end - start});
        struct bytes text;
        *end = start;
        if (!lines_next(&one, &text) || !map_line_parse(text, out))
            return false;
        if (!is_anonymous(out))
            return true;
    }
    return false;
}

static bool next_file(struct lines map, struct map_line *out) {
    for (struct bytes text; lines_next(&map, &text) && map_line_parse(text, out);)
        if (!is_anonymous(out))
            return true;
    return false;
}

/* Only data can follow a file's code, so the copy lies before a later part of its file. A program that is not
 * position-independent lies below 4 GiB, at the addresses that it has in its file. */
void map_line_restore(const struct lines *map, struct map_line *line) {
    enum { MAX_GAP_BYTES = 4 << 20, MAX_PARTS = 8 };
    struct map_line after, before;
    size_t at = map->start;
    if (!line->executable || !is_anonymous(line) || !next_file(*map, &after) || !after.inode ||
        after.start - line->end > MAX_GAP_BYTES)
        return;
    bool is_inside = previous_file(map, &at, &before) && is_same_file(&before, &after);
    if (!is_inside && after.offset == 0)
        return;
    if (is_inside && before.executable) {
        line->offset = before.offset + (line->start - before.start);
    } else if (after.executable) {
        line->offset = after.offset - (after.start - line->start);
    } else {
        uint64_t base = line->start;
        for (int i = 0; is_inside && i < MAX_PARTS; i++) {
            base = before.start;
            is_inside = previous_file(map, &at, &before) && is_same_file(&before, &after);
        }
        line->offset = line->start - (base > UINT32_MAX ? base : 0);
        line->by_address = true;
    }
    line->inode = after.inode;
    line->written = after.written;
    line->path = after.path;
}

bool memory_map_next_code(struct lines *map, struct map_line *out) {
    for (struct bytes text; lines_next(map, &text);) {
        if (!map_line_parse(text, out))
            continue;
        map_line_restore(map, out);
        if (out->executable && out->path.len && out->path.data[0] != '[')
            return true;
    }
    return false;
}

bool map_path_copy(struct bytes path, char *out, size_t out_bytes) {
    if (path.len >= out_bytes)
        return false;
    memcpy(out, path.data, path.len);
    out[path.len] = '\0';
    return true;
}
