#include "daemon/config/file.h"

#include "daemon/config/table.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <ini.h>

enum { LINE_MAX_BYTES = 8192 };

struct config_reader {
    struct lines lines;
    struct params *out;
    size_t line_of[SETTINGS_MAX];
    struct err *err;
    size_t failed_line;
};

static bool check_line(struct bytes line, struct err *err) {
    return line_check(line, err) &&
           (line.len < LINE_MAX_BYTES || err_set(err, ERR_USAGE, "it is longer than %d bytes", LINE_MAX_BYTES - 1));
}

/* Feeding inih line by line is the only way to know the line that its handler is called for. */
static char *next_line(char *out, int size, void *context) {
    struct config_reader *reader = context;
    struct bytes line;
    if (reader->failed_line || !lines_next(&reader->lines, &line))
        return NULL;
    if (!check_line(line, reader->err)) {
        reader->failed_line = reader->lines.number;
        return NULL;
    }
    snprintf(out, (size_t)size, "%.*s", (int)line.len, line.data);
    return out;
}

/* Quotes around a whole value are dropped. A command keeps them, as they group its words. */
static char *unquote(const struct setting *setting, char *value) {
    size_t len = strlen(value);
    bool quoted = (*value == '"' || *value == '\'') && strchr(value + 1, *value) == value + len - 1;
    if (!quoted || strcmp(setting->flag.value, "COMMAND") == 0)
        return value;
    value[len - 1] = '\0';
    return value + 1;
}

static bool refuse_key(const char *key, struct err *err) {
    struct short_text meant;
    snprintf(meant.s, sizeof meant.s, "%s", key + strspn(key, "-"));
    for (char *c = meant.s; *c; c++)
        *c = (char)(strchr("_. ", *c) ? '-' : tolower((unsigned char)*c));
    if (setting_find(meant.s))
        return err_set(err, ERR_USAGE, "unknown key \"%s\"; it is spelled %s", key, meant.s);
    return err_set(err, ERR_USAGE, "unknown key \"%s\"; memprofd --help lists them", key);
}

static bool add_key(struct config_reader *reader, const char *section, const char *key, const char *text,
                    struct err *err) {
    if (*section && strcmp(section, "memprofd") != 0)
        return err_set(err, ERR_USAGE, "%s is in [%s], but the only section is [memprofd]", key, section);
    if (!text_check_spaces(key, err) || !text_check_spaces(text, err))
        return false;
    const struct setting *setting = setting_find(key);
    if (!setting)
        return refuse_key(key, err);
    size_t *first_line = &reader->line_of[setting - setting_table];
    if (*first_line && !setting->flag.repeats)
        return err_set(err, ERR_USAGE, "%s is set on line %zu already", key, *first_line);
    *first_line = reader->lines.number;

    char copy[LINE_MAX_BYTES];
    snprintf(copy, sizeof copy, "%s", text);
    const char *value = unquote(setting, copy);
    if (!setting_parse(setting, value, &(struct settings){0}, err))
        return err_prefix(err, "%s", key);
    return params_add(reader->out, key, value, err);
}

static int on_key(void *context, const char *section, const char *key, const char *value) {
    struct config_reader *reader = context;
    if (!add_key(reader, section, key, value, reader->err))
        reader->failed_line = reader->lines.number;
    return 1;
}

bool config_parse(struct bytes text, struct params *out, struct err *err) {
    ini_allow_multiline = false; /* so that a key may be indented */
    ini_inline_comment_prefixes = ";#";
    ini_max_line = LINE_MAX_BYTES;
    struct config_reader reader = {.lines = lines_over(text), .out = out, .err = err};
    int bad_line = ini_parse_stream(next_line, &reader, on_key, &reader);
    if (bad_line < 0)
        return err_nomem(err);
    if (bad_line > 0)
        return err_set(err, ERR_USAGE, "line %d: expected KEY = VALUE, or a comment that starts with #", bad_line);
    return !reader.failed_line || err_prefix(err, "line %zu", reader.failed_line);
}
