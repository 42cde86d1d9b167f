#include "lib/base/text.h"

#include "lib/base/vec.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#define DIGITS "0123456789"

struct short_text text_of_bytes(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    for (; fabs(bytes) >= 1023.5 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    int decimals = unit == 0 ? 0 : (fabs(bytes) < 99.95) + (fabs(bytes) < 9.995);
    struct short_text text;
    snprintf(text.s, sizeof text.s, "%.*f %s", decimals, bytes, units[unit]);
    return text;
}

struct short_text text_of_count(uint64_t count) {
    char digits[24];
    struct short_text text = {{0}};
    int len = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int from = 0, to = 0; from < len; from++) {
        if (from > 0 && (len - from) % 3 == 0)
            text.s[to++] = ',';
        text.s[to++] = digits[from];
    }
    return text;
}

struct short_text text_of_many(uint64_t count, const char *noun) {
    struct short_text text = text_of_count(count);
    size_t len = strlen(text.s);
    const char *plural = noun[strlen(noun) - 1] == 's' ? "es" : "s";
    snprintf(text.s + len, sizeof text.s - len, " %s%s", noun, count == 1 ? "" : plural);
    return text;
}

bool text_to_u64(const char *text, uint64_t *out, struct err *err) {
    errno = 0;
    uint64_t value = strtoull(text, NULL, 10);
    if (!text[0] || text[strspn(text, DIGITS)] || errno)
        return err_set(err, ERR_USAGE, "\"%.80s\" is not a whole number", text);
    *out = value;
    return true;
}

const char *text_take_decimal(const char *text, double *out) {
    size_t whole = strspn(text, DIGITS);
    size_t fraction = whole && text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    const char *end = text + whole + (fraction ? fraction + 1 : 0);
    double digits = 0, scale = 1;
    for (const char *at = text; at < end; at++)
        if (*at != '.')
            digits = (digits * 10) + (*at - '0');
    while (fraction-- > 0)
        scale *= 10;
    *out = digits / scale;
    return whole && isfinite(*out) ? end : NULL;
}

/* What a unit such as "KiB" multiplies by, or 0. */
static double size_unit(const char *unit) {
    static const char prefixes[] = "KMGT";
    if (!unit[0] || strcasecmp(unit, "B") == 0)
        return 1;
    double decimal = 1, binary = 1;
    for (int i = 0; prefixes[i]; i++) {
        decimal *= 1000;
        binary *= 1024;
        if (strncasecmp(unit, &prefixes[i], 1) != 0)
            continue;
        if (strcasecmp(unit + 1, "B") == 0)
            return decimal;
        if (!unit[1] || strcasecmp(unit + 1, "iB") == 0)
            return binary;
    }
    return 0;
}

bool text_to_size(const char *text, uint64_t *bytes, struct err *err) {
    double number;
    const char *rest = text_take_decimal(text, &number);
    double unit = rest ? size_unit(rest + strspn(rest, " ")) : 0;
    if (unit == 0 || number * unit >= 0x1p63)
        return err_set(err, ERR_USAGE, "\"%.80s\" is not a size such as 4096, 512M or 1.5GiB", text);
    *bytes = (uint64_t)(number * unit);
    *bytes += (number * unit) - (double)*bytes >= 0.5; /* the sampler links no libm */
    return true;
}

char *text_trim(char *text) {
    static const char spaces[] = " \t\r\n";
    for (size_t len = strlen(text); len > 0 && strchr(spaces, text[len - 1]);)
        text[--len] = '\0';
    return text + strspn(text, spaces);
}

bool text_check_spaces(const char *text, struct err *err) {
    return !strstr(text, "\u00a0") ||
           err_set(err, ERR_MALFORMED, "there is a no-break space, as in text copied from a page; type a plain one");
}

size_t text_char_len(const char *text, size_t len) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    uint8_t first = (uint8_t)text[0];
    if (first < 0x80)
        return 1;
    size_t count = 2 + (first >= 0xe0) + (first >= 0xf0);
    if (first < 0xc0 || first > 0xf4 || len < count)
        return 0;
    uint32_t point = first & (0x7fU >> count);
    for (size_t i = 1; i < count; i++) {
        if (((uint8_t)text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | ((uint8_t)text[i] & 0x3f);
    }
    return point < least[count] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff) ? 0 : count;
}

/* The length of the leading characters that are safe to show. Terminals also act on U+0080 to U+009F. */
static size_t plain_span(const char *text, size_t len) {
    size_t at = 0;
    while (at < len) {
        size_t step = text_char_len(text + at, len - at);
        uint8_t first = (uint8_t)text[at];
        if (step == 0 || first < ' ' || first == 0x7f || (first == 0xc2 && (uint8_t)text[at + 1] < 0xa0))
            break;
        at += step;
    }
    return at;
}

bool text_is_plain(const char *text) {
    size_t len = strlen(text);
    return plain_span(text, len) == len;
}

void text_put_escaped(const char *text, FILE *out) {
    for (const char *end = text + strlen(text); text < end;) {
        size_t plain = plain_span(text, (size_t)(end - text));
        fwrite(text, 1, plain, out);
        text += plain;
        if (text < end)
            fprintf(out, "\\x%02x", (uint8_t)*text++);
    }
}

char *text_escaped(const char *text) {
    size_t size = (strlen(text) * strlen("\\xNN")) + 1;
    SCOPED(free_scoped) char *escaped = calloc(1, size);
    FILE *stream = escaped ? fmemopen(escaped, size, "w") : NULL;
    if (!stream)
        return NULL;
    text_put_escaped(text, stream);
    return fclose(stream) == 0 ? strdup(escaped) : NULL;
}

struct lines lines_over(struct bytes text) {
    static const uint8_t mark[] = {0xef, 0xbb, 0xbf};
    struct lines lines = {.input = cursor_over(text)};
    if (text.len >= sizeof mark && memcmp(text.data, mark, sizeof mark) == 0)
        lines.input.pos = sizeof mark;
    return lines;
}

bool lines_next(struct lines *lines, struct bytes *line) {
    size_t left = cursor_left(&lines->input);
    if (left == 0)
        return false;
    const uint8_t *start = lines->input.base + lines->input.pos;
    const uint8_t *newline = memchr(start, '\n', left);
    size_t len = newline ? (size_t)(newline - start) : left;
    lines->start = lines->input.pos;
    lines->input.pos += len + (newline != NULL);
    lines->number++;
    *line = (struct bytes){start, len - (len > 0 && start[len - 1] == '\r')};
    return true;
}

bool line_check(struct bytes line, struct err *err) {
    if (memchr(line.data, '\0', line.len))
        return err_set(err, ERR_MALFORMED, "there is a NUL byte, as in UTF-16; save the file as UTF-8");
    return !memchr(line.data, '\r', line.len) ||
           err_set(err, ERR_MALFORMED, "lines end with a carriage return alone; save the file with LF or CRLF");
}
