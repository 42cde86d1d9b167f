#include "lib/text/line_writer.h"

#include "lib/base/text.h"

void line_writer_deinit(struct line_writer *writer) {
    buf_deinit(&writer->line);
}

void line_writer_put(struct line_writer *writer, const char *text) {
    buf_append(&writer->line, text, strlen(text));
}

void line_writer_pad(struct line_writer *writer, size_t column) {
    struct buf *line = &writer->line;
    uint8_t *room = column > line->len ? buf_room(line, column - line->len) : NULL;
    if (!room)
        return;
    memset(room, ' ', column - line->len);
    line->len = column;
}

void line_writer_break(struct line_writer *writer, size_t indent) {
    struct buf *line = &writer->line;
    if (line->len > 0 && writer->out) {
        buf_u8(line, '\n');
        fwrite(line->data, 1, line->len, writer->out);
    }
    line->len = 0;
    line_writer_pad(writer, indent);
}

void line_writer_fold(struct line_writer *writer, struct bytes text, size_t indent) {
    for (size_t start = 0, end = 0; start < text.len; start = end) {
        for (end = start + 1; end < text.len && text.data[end] != ' ' && text.data[end - 1] != ',';)
            end++;
        if (start > 0 && writer->line.len + (end - start) > LINE_WIDTH) {
            line_writer_break(writer, indent);
            start += text.data[start] == ' ';
        }
        buf_append(&writer->line, text.data + start, end - start);
    }
}

static uint32_t code_point(const uint8_t *character, size_t len) {
    uint32_t point = len == 1 ? character[0] : character[0] & (0x7fU >> len);
    for (size_t i = 1; i < len; i++)
        point = (point << 6) | (character[i] & 0x3fU);
    return point;
}

/* Control characters, YAML's line breaks, the byte-order mark and the two non-characters after it. */
static bool needs_escape(uint32_t point) {
    return point < ' ' || (point >= 0x7f && point <= 0xa0) || point == 0x2028 || point == 0x2029 || point == 0xfeff ||
           point == 0xfffe || point == 0xffff;
}

void line_writer_quote(struct line_writer *writer, struct bytes text) {
    buf_u8(&writer->line, '"');
    for (size_t at = 0, len; at < text.len; at += len) {
        len = text_char_len((const char *)text.data + at, text.len - at);
        len += len == 0;
        uint32_t point = code_point(text.data + at, len);
        if (point == '"' || point == '\\')
            buf_u8(&writer->line, '\\');
        if (needs_escape(point))
            buf_printf(&writer->line, point > UINT8_MAX ? "\\u%04X" : "\\x%02X", point);
        else
            buf_append(&writer->line, text.data + at, len);
    }
    buf_u8(&writer->line, '"');
}

bool line_writer_finish(struct line_writer *writer, struct err *err) {
    line_writer_break(writer, 0);
    line_writer_put(writer, "...");
    line_writer_break(writer, 0);
    return buf_ok(&writer->line, err);
}
