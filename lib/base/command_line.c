#include "lib/base/command_line.h"

#include "lib/base/vec.h"

#include <string.h>
#include <sys/param.h>

enum { NAME_BYTES = 64, LOWER_CASE_BIT = 0x20 };

struct secret {
    size_t start, end;
};

/* Before the first argument and after the last, as between any two, there is a NUL. */
static char char_at(struct bytes line, size_t at) {
    return (char)(at < line.len ? line.data[at] : 0);
}

static size_t find_any(struct bytes line, size_t at, const char *stops) {
    while (!strchr(stops, char_at(line, at)))
        at++;
    return at;
}

static bool is_letter(char c) {
    return (c | LOWER_CASE_BIT) >= 'a' && (c | LOWER_CASE_BIT) <= 'z';
}

static bool is_in_name(char c) {
    return is_letter(c) || (c >= '0' && c <= '9') || c == '-' || c == '_' || c == '.';
}

static bool is_quote(char c) {
    return c == '"' || c == '\'';
}

/* Two of the words count only at the end, for the sake of --author and --passive. */
static bool suggests_secret(struct bytes line, size_t start, size_t end) {
    static const char *const words[] = {"passw",  "passphrase", "pass=",      "pwd",      "token",
                                        "secret", "key",        "credential", "authoriz", "auth="};
    char name[NAME_BYTES + sizeof "="] = "";
    size_t len = 0;
    for (size_t at = end - MIN(end - start, NAME_BYTES); at < end; at++)
        name[len++] = (char)(line.data[at] | LOWER_CASE_BIT);
    name[len] = '=';
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(name, words[i]))
            return true;
    return false;
}

/* `before` precedes the name. A value that is the rest of an argument, or of a quotation, may hold spaces. */
static struct secret value_at(struct bytes line, size_t start, char before) {
    char first = char_at(line, start);
    if (!before || !char_at(line, start - 1))
        return (struct secret){start, find_any(line, start, "")};
    if (is_quote(first))
        return (struct secret){start + 1, find_any(line, start + 1, (char[]){first, '\0'})};
    if (is_quote(before))
        return (struct secret){start, find_any(line, start, (char[]){before, '\0'})};
    return (struct secret){start, find_any(line, start, before == '?' || before == '&' ? " &" : " ")};
}

/* A token often stands in the user's place, so that goes too. */
static struct secret user_of_url(struct bytes line, size_t start) {
    struct secret user = {start, start};
    for (size_t at = start, end = find_any(line, start, " /"); at < end; at++)
        if (line.data[at] == '@')
            user.end = at;
    return user;
}

/* The secret that the name announces; an empty one if there is none. */
static struct secret secret_after(struct bytes line, size_t start, size_t end) {
    char before = char_at(line, start - 1), first = char_at(line, end), second = char_at(line, end + 1);
    if (first == ':' && second == '/' && char_at(line, end + 2) == '/')
        return user_of_url(line, end + strlen("://"));
    if (!suggests_secret(line, start, end))
        return (struct secret){0};
    if (first == '=')
        return value_at(line, end + 1, before);
    if (first == ':' && second == ' ')
        return value_at(line, end + 2, before);
    bool is_option = line.data[start] == '-' && (!first || first == ' ');
    bool is_switch = second == '-' && char_at(line, end + 2) == '-';
    return is_option && !is_switch ? value_at(line, end + 1, before) : (struct secret){0};
}

static void append(char out[static COMMAND_MAX_BYTES + 1], size_t *len, const uint8_t *text, size_t bytes) {
    for (size_t i = 0; i < bytes && *len < COMMAND_MAX_BYTES; i++)
        out[(*len)++] = (char)(text[i] ? text[i] : ' ');
}

void command_line_show(struct bytes arguments, char out[static COMMAND_MAX_BYTES + 1]) {
    static const uint8_t mask[] = {'*', '*', '*'};
    size_t len = 0;
    for (size_t at = 0; at < arguments.len && len < COMMAND_MAX_BYTES;) {
        size_t end = at;
        while (is_in_name(char_at(arguments, end)))
            end++;
        struct secret secret = end > at ? secret_after(arguments, at, end) : (struct secret){0};
        bool is_masked = secret.start < secret.end;
        end = is_masked ? secret.start : MAX(end, at + 1);
        append(out, &len, arguments.data + at, end - at);
        append(out, &len, mask, is_masked ? sizeof mask : 0);
        at = is_masked ? secret.end : end;
    }
    /* Servers that set their title pad it. */
    while (len > 0 && out[len - 1] == ' ')
        len--;
    out[len] = '\0';
}
