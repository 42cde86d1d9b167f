#include "lib/base/command_line.h"

#include "lib/base/secret_options.h"
#include "lib/base/vec.h"

#include <string.h>
#include <sys/param.h>

#define MASK "***"
#define DIGITS "0123456789"
enum { NAME_BYTES = 64, LOWER_CASE_BIT = 0x20 };

/* A part of the line. An empty one stands for none. */
struct extent {
    size_t start, end;
};

/* Before the first argument and after the last, as between any two, there is a NUL. */
static char char_at(struct bytes line, size_t at) {
    return (char)(at < line.len ? line.data[at] : 0);
}

static bool is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

static bool has_text_at(struct bytes line, size_t at, const char *text) {
    while (*text && char_at(line, at++) == *text)
        text++;
    return !*text;
}

static size_t skip_any(struct bytes line, size_t at, const char *set) {
    while (is_one_of(char_at(line, at), set))
        at++;
    return at;
}

/* It stops at the argument's end at the latest, and steps over a character that a backslash protects. */
static size_t find_any(struct bytes line, size_t at, const char *stops) {
    while (!strchr(stops, char_at(line, at)))
        at += char_at(line, at) == '\\' && char_at(line, at + 1) ? 2 : 1;
    return at;
}

static bool is_letter(char c) {
    return (c | LOWER_CASE_BIT) >= 'a' && (c | LOWER_CASE_BIT) <= 'z';
}

static bool is_in_name(char c) {
    return is_letter(c) || is_one_of(c, DIGITS "-_.");
}

static bool is_quote(char c) {
    return c == '"' || c == '\'';
}

static bool ends_word(char c) {
    return !c || c == ' ';
}

static bool is_in_first_word(struct bytes line, size_t at) {
    while (!ends_word(char_at(line, at - 1)))
        at--;
    return !char_at(line, at - 1);
}

/* Whether one of the words is in the name, in any case. A word that ends with `=` must end the name. */
static bool name_holds(struct bytes line, struct extent name, const char *const *words) {
    char text[NAME_BYTES + sizeof "="] = "";
    size_t len = 0;
    for (size_t at = name.end - MIN(name.end - name.start, NAME_BYTES); at < name.end; at++)
        text[len++] = (char)(line.data[at] | LOWER_CASE_BIT);
    text[len] = '=';
    while (*words && !strstr(text, *words))
        words++;
    return *words;
}

#define NAME_HOLDS(line, name, ...) name_holds(line, name, (const char *const[]){__VA_ARGS__, NULL})

/* Some of the words count only at the end, for the sake of --author and --passive. */
static bool suggests_secret(struct bytes line, struct extent name) {
    return NAME_HOLDS(line, name, "passw", "passphrase", "passcode", "pass=", "pwd", "pw=", "psk=", "token", "secret",
                      "key", "credential", "authoriz", "auth=", "bearer=", "cookie", "jwt=", "signature=", "sig=");
}

/* The value of the name or option that starts at `name`. It may hold spaces if it is the rest of a quotation, or of an
 * argument that is no command line itself. */
static struct extent value_at(struct bytes line, size_t start, size_t name) {
    char first = char_at(line, start), before = char_at(line, name - 1);
    if (has_text_at(line, start, MASK))
        return (struct extent){0};
    if (!before || !char_at(line, start - 1))
        return (struct extent){start, find_any(line, start, "")};
    if (is_quote(first))
        return (struct extent){start + 1, find_any(line, start + 1, (char[]){first, '\0'})};
    if (is_quote(before))
        return (struct extent){start, find_any(line, start, (char[]){before, '\0'})};
    if (before == '?' || before == '&')
        return (struct extent){start, find_any(line, start, " &")};
    bool is_header = has_text_at(line, start - 2, ": ");
    return (struct extent){start, find_any(line, start, is_header || is_in_first_word(line, name) ? "" : " ")};
}

static struct extent up_to_last_at_sign(struct bytes line, size_t start, const char *stops) {
    struct extent found = {start, start};
    for (size_t at = start, end = find_any(line, start, stops); at < end; at++)
        if (line.data[at] == '@' && !has_text_at(line, at, "@sha256:"))
            found.end = at;
    return found;
}

/* A token often stands in the user's place, so that goes too. A password may hold a slash, which a port cannot. */
static struct extent user_of_url(struct bytes line, size_t start) {
    size_t colon = find_any(line, start, " /:@[");
    bool has_password = char_at(line, colon) == ':' && char_at(line, skip_any(line, colon + 1, DIGITS)) != '/';
    struct extent user = up_to_last_at_sign(line, start, " /");
    return user.start == user.end && has_password ? up_to_last_at_sign(line, start, " ") : user;
}

/* USER:PASSWORD, but neither a URL nor UID:GID. */
static struct extent if_login(struct bytes line, struct extent value) {
    size_t colon = find_any(line, value.start, ":");
    bool are_ids = colon > value.start && skip_any(line, value.start, DIGITS ":") >= value.end;
    return colon < value.end && !are_ids && !has_text_at(line, colon, "://") ? value : (struct extent){0};
}

/* What starts with two dashes is the next option, and no value. */
static struct extent value_of_option(struct bytes line, struct extent name) {
    bool has_equals = char_at(line, name.end) == '=';
    if (!has_equals && (!ends_word(char_at(line, name.end)) || has_text_at(line, name.end + 1, "--")))
        return (struct extent){0};
    size_t start = char_at(line, name.end) == ' ' ? skip_any(line, name.end, " ") : name.end + 1;
    struct extent value = value_at(line, start, name.start);
    if (suggests_secret(line, name))
        return value;
    bool is_short = name.end - name.start == 2 && is_one_of(char_at(line, name.start + 1), "uU");
    return is_short || NAME_HOLDS(line, name, "user=", "login=") ? if_login(line, value) : (struct extent){0};
}

/* -pSECRET, -a SECRET, or -sSu SECRET. */
static struct extent value_of_letter(struct bytes line, size_t dash, secret_programs programs) {
    for (const struct secret_options *known; (known = secret_options_next(&programs));) {
        size_t letter = skip_any(line, dash + 1, known->switches);
        bool is_apart = ends_word(char_at(line, letter + 1));
        if (is_one_of(char_at(line, letter), known->letters) && !(is_apart && known->is_glued))
            return value_at(line, letter + 1 + is_apart, dash);
    }
    return (struct extent){0};
}

/* NAME=VALUE, a header, a member of JSON, or SQL's PASSWORD 'VALUE' and IDENTIFIED BY 'VALUE'. */
static struct extent value_of_name(struct bytes line, struct extent name) {
    size_t sign = skip_any(line, name.end, "\\\"' "), start = skip_any(line, sign + 1, " ");
    if (char_at(line, name.end) == ' ' && is_quote(char_at(line, name.end + 1)) &&
        NAME_HOLDS(line, name, "password=", "by="))
        return value_at(line, name.end + 1, name.start);
    if (!is_one_of(char_at(line, sign), "=:") || !suggests_secret(line, name))
        return (struct extent){0};
    /* Not keydb:6379, nor keycloak:latest. */
    if (sign == name.end && start == sign + 1 && char_at(line, sign) == ':' &&
        !NAME_HOLDS(line, name, "pass=", "password=", "key=", "token=", "secret=", "authorization=", "cookie="))
        return (struct extent){0};
    return value_at(line, sign == name.end && char_at(line, sign) == '=' ? sign + 1 : start, name.start);
}

/* The secret that the name announces. */
static struct extent secret_after(struct bytes line, struct extent name, secret_programs programs) {
    if (has_text_at(line, name.end, "://"))
        return user_of_url(line, name.end + strlen("://"));
    struct extent secret = {0};
    if (line.data[name.start] == '-')
        secret = value_of_letter(line, name.start, programs);
    if (line.data[name.start] == '-' && secret.start >= secret.end)
        secret = value_of_option(line, name);
    if (secret.start >= secret.end)
        secret = value_of_name(line, name);
    /* USER:PASSWORD@HOST */
    if (secret.start >= secret.end && char_at(line, name.end) == ':')
        secret = up_to_last_at_sign(line, name.end + 1, " /");
    return secret;
}

static void append(char out[static COMMAND_MAX_BYTES + 1], size_t *len, const void *text, size_t bytes) {
    for (const char *at = text; bytes-- > 0 && *len < COMMAND_MAX_BYTES; at++)
        out[(*len)++] = (char)(*at ? *at : ' ');
}

void command_line_show(struct bytes arguments, char out[static COMMAND_MAX_BYTES + 1]) {
    secret_programs programs = 0;
    size_t len = 0;
    for (size_t at = 0; at < arguments.len && len < COMMAND_MAX_BYTES;) {
        size_t end = at;
        while (is_in_name(char_at(arguments, end)))
            end++;
        struct extent secret = {0};
        if (end > at)
            secret = secret_after(arguments, (struct extent){at, end}, programs);
        if (end > at && (ends_word(char_at(arguments, end)) || is_quote(char_at(arguments, end))))
            programs |= secret_programs_named((struct bytes){arguments.data + at, end - at});
        bool is_masked = secret.start < secret.end;
        end = is_masked ? secret.start : MAX(end, at + 1);
        append(out, &len, arguments.data + at, end - at);
        append(out, &len, MASK, is_masked ? strlen(MASK) : 0);
        at = is_masked ? secret.end : end;
    }
    /* Servers that set their title pad it. */
    while (len > 0 && out[len - 1] == ' ')
        len--;
    out[len] = '\0';
}
