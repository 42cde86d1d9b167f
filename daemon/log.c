#include "daemon/log.h"

#include "lib/base/times.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <unistd.h>

/* A pipe takes a write of up to PIPE_BUF bytes whole, so lines from different threads never mix. */
enum { LINE_BYTES = 4096, VALUE_MAX_BYTES = 1500, RESERVED_BYTES = 64 };

const char *const log_level_names[] = {"error", "warning", "info", "debug", NULL};

/* There is one stderr, so these belong to the process. */
static atomic_int most_detailed = LEVEL_INFO;
static atomic_bool as_json;

/* On the stack, so that a shortage of memory can be logged too. */
struct line {
    char text[LINE_BYTES];
    size_t len;
    bool json;
};

static void put(struct line *line, const char *text, size_t len) {
    memcpy(line->text + line->len, text, len);
    line->len += len;
}

static void put_text(struct line *line, const char *text) {
    put(line, text, strlen(text));
}

/* Returns how many bytes of the text it took. */
static size_t put_character(struct line *line, const char *text, size_t left) {
    char character[8] = "";
    size_t len = MAX(text_char_len(text, left), 1);
    memcpy(character, text, len);
    if (text_is_plain(character)) {
        put_text(line, *text == '"' || *text == '\\' ? "\\" : "");
        put(line, text, len);
        return len;
    }
    /* A stray byte stands for itself. */
    unsigned code = (uint8_t)*text & (len > 1 ? 0xffU >> (len + 1) : 0xffU);
    for (size_t i = 1; i < len; i++)
        code = code << 6 | ((uint8_t)text[i] & 0x3fU);
    line->len += (size_t)sprintf(line->text + line->len, "\\u%04x", code);
    return len;
}

static void put_value(struct line *line, const char *value) {
    bool quoted = line->json || !*value || strpbrk(value, " =\"\\") || !text_is_plain(value);
    size_t end = line->len + VALUE_MAX_BYTES;
    if (end > LINE_BYTES - RESERVED_BYTES)
        end = LINE_BYTES - RESERVED_BYTES;
    put_text(line, quoted ? "\"" : "");
    for (size_t left = strlen(value); left > 0 && line->len < end;) {
        size_t len = put_character(line, value, left);
        value += len;
        left -= len;
    }
    put_text(line, *value ? "..." : "");
    put_text(line, quoted ? "\"" : "");
}

static void put_field(struct line *line, const char *key, const char *value) {
    if (!value || line->len + strlen(key) >= LINE_BYTES - RESERVED_BYTES)
        return;
    if (line->json)
        put_text(line, line->len ? ",\"" : "{\"");
    else
        put_text(line, line->len ? " " : "");
    put_text(line, key);
    put_text(line, line->json ? "\":" : "=");
    put_value(line, value);
}

void log_write(enum log_level level, const char *const *words, size_t count) {
    if ((int)level > most_detailed)
        return;
    struct line line = {.json = as_json};
    put_field(&line, "time", text_of_time(time_now_ms()).s);
    put_field(&line, "level", log_level_names[level]);
    put_field(&line, "msg", words[0]);
    for (size_t i = 1; i + 1 < count; i += 2)
        put_field(&line, words[i], words[i + 1]);
    put_text(&line, line.json ? "}\n" : "\n");
    (void)!write(STDERR_FILENO, line.text, line.len);
}

void log_configure(const struct settings *settings) {
    for (size_t level = 0; log_level_names[level]; level++)
        if (strcmp(settings->log_level, log_level_names[level]) == 0)
            most_detailed = (int)level;
    as_json = strcmp(settings->log_format, "json") == 0;
}

struct short_text log_number(uint64_t number) {
    struct short_text text;
    snprintf(text.s, sizeof text.s, "%" PRIu64, number);
    return text;
}
