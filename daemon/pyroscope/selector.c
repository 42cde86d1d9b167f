#include "daemon/pyroscope/selector.h"

#include "lib/base/pattern.h"

#include <ctype.h>

#define SPACES " \t\r\n"
#define QUOTES "\"'`"

enum { MATCHES_MAX = 100 };

struct selector_reader {
    const char *start, *at;
    const char *flag;
    struct params *params;
    profile_type_set *types;
};

void selector_quote(const char *text, struct buf *out) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        buf_printf(out, isalnum(*at) ? "%c" : "\\x%02x", *at);
}

bool selector_add_match(struct params *params, const char *flag, const char *key, const char *sign, const char *value,
                        struct err *err) {
    SCOPED(buf_deinit) struct buf match = {0};
    if (!key[0] || strpbrk(key, "=!~"))
        return err_set(err, ERR_USAGE, "no label can have the name \"%.100s\"", key);
    /* A --where drops the spaces around its value, and takes a first ~ for part of its sign. */
    if (!value[0] || !(value[0] == '~' || strchr(SPACES, value[0]) || strchr(SPACES, value[strlen(value) - 1]))) {
        buf_printf(&match, "%s%s%s", key, sign, value);
    } else if (sign[1] == '~') {
        buf_printf(&match, "%s%s(?:%s)", key, sign, value);
    } else {
        buf_printf(&match, "%s%c~", key, sign[0]);
        selector_quote(value, &match);
    }
    return buf_ok(&match, err) && params_add(params, flag, (const char *)match.data, err);
}

/* `sign` is as in selector_add_match(). As a name, a type's whole id matches too. */
static bool narrow_types(profile_type_set *types, const char *key, const char *sign, const char *value,
                         struct err *err) {
    struct pattern *pattern = NULL;
    bool ok = sign[1] != '~' || pattern_create(value, PATTERN_WHOLE_TEXT, &pattern, err);
    key = strcmp(key, "__name__") == 0 && strchr(value, ':') && !pattern ? "__profile_type__" : key;
    for (size_t i = 0; ok && i < PROFILE_TYPES; i++) {
        const char *own = profile_type_label(&profile_types[i], key);
        bool matches = strcmp(own, value) == 0;
        ok = !pattern || pattern_match(pattern, own, &matches, err);
        if (matches != (sign[0] == '='))
            *types &= ~(1U << i);
    }
    pattern_destroy(pattern);
    return ok;
}

static bool expected(const struct selector_reader *reader, const char *what, struct err *err) {
    return err_set(err, ERR_USAGE, "expected %s at byte %td", what, reader->at - reader->start);
}

static bool take(struct selector_reader *reader, const char *word) {
    reader->at += strspn(reader->at, SPACES);
    bool found = strncmp(reader->at, word, strlen(word)) == 0;
    reader->at += found ? strlen(word) : 0;
    return found;
}

/* Both leave a NUL after the text. */
static void read_name(struct selector_reader *reader, struct buf *out) {
    size_t len = strcspn(reader->at += strspn(reader->at, SPACES), SPACES QUOTES "{},=!~");
    buf_printf(out, "%.*s", (int)len, reader->at);
    reader->at += len;
}

static bool read_string(struct selector_reader *reader, struct buf *out, struct err *err) {
    static const char escapes[] = "\\\"'ntr", meanings[] = "\\\"'\n\t\r";
    char quote = *(reader->at += strspn(reader->at, SPACES));
    if (!quote || !strchr(QUOTES, quote))
        return expected(reader, "a value in quotes", err);
    for (reader->at++; *reader->at != quote; reader->at++) {
        char next = *reader->at;
        if (!next)
            return expected(reader, "a closing quote", err);
        if (next == '\\' && quote != '`') {
            const char *escape = *++reader->at ? strchr(escapes, *reader->at) : NULL;
            if (!escape)
                return expected(reader, "one of \\ \" ' n t r after the backslash; a pattern's own are doubled,", err);
            next = meanings[escape - escapes];
        }
        buf_u8(out, (uint8_t)next);
    }
    reader->at++;
    buf_u8(out, 0);
    return buf_ok(out, err);
}

static bool read_match(struct selector_reader *reader, struct err *err) {
    static const char *const signs[] = {"=~", "!~", "!=", "=", NULL};
    SCOPED(buf_deinit) struct buf key = {0};
    SCOPED(buf_deinit) struct buf value = {0};
    read_name(reader, &key);
    if (!key.len && !(*reader->at && strchr(QUOTES, *reader->at)))
        return expected(reader, "a label's name or }", err);
    if (!buf_ok(&key, err) || (!key.len && !read_string(reader, &key, err)))
        return false;
    const char *const *sign = signs;
    while (*sign && !take(reader, *sign))
        sign++;
    if (!*sign)
        return expected(reader, "one of = != =~ !~", err);
    if (!read_string(reader, &value, err))
        return false;
    const char *name = (const char *)key.data, *text = (const char *)value.data;
    return profile_type_label(profile_types, name)
               ? narrow_types(reader->types, name, *sign, text, err)
               : selector_add_match(reader->params, reader->flag, name, *sign, text, err);
}

static bool read_selector(struct selector_reader *reader, struct err *err) {
    SCOPED(buf_deinit) struct buf name = {0};
    read_name(reader, &name);
    if (!buf_ok(&name, err) || (name.len && !narrow_types(reader->types, "__name__", "=", (char *)name.data, err)))
        return false;
    bool has_braces = take(reader, "{");
    size_t matches = 0;
    for (bool more = has_braces; more && !take(reader, "}");) {
        if (++matches > MATCHES_MAX)
            return err_set(err, ERR_LIMIT, "it has more than %d matches", MATCHES_MAX);
        if (!read_match(reader, err))
            return false;
        more = take(reader, ",");
        if (!more && !take(reader, "}"))
            return expected(reader, "a comma or }", err);
    }
    reader->at += strspn(reader->at, SPACES);
    return !*reader->at || expected(reader, has_braces ? "nothing more" : "{", err);
}

bool selector_read(const char *text, const char *flag, struct params *params, profile_type_set *types,
                   struct err *err) {
    struct selector_reader reader = {text, text, flag, params, types};
    return read_selector(&reader, err) || err_prefix(err, "the selector %.200s", text);
}
