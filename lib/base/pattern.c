#include "lib/base/pattern.h"

#include "lib/base/buf.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Steps over one character, the opening of a bracket set, or a member of one such as [:alpha:]. */
static const char *step_over(const char *at, bool *in_set) {
    if (*at != '[') {
        *in_set &= *at != ']';
        return at + 1;
    }
    if (*in_set) {
        const char *end = at[1] && strchr(":=.", at[1]) ? strstr(at + 2, (char[]){at[1], ']', 0}) : NULL;
        return end ? end + 2 : at + 1;
    }
    *in_set = true;
    at += 1 + (at[1] == '^');
    return at + (*at == ']');
}

/* The closing bracket of the set that opens at `at`, or the last character if there is none. */
static const char *set_end(const char *at) {
    bool in_set = false;
    do
        at = step_over(at, &in_set);
    while (in_set && *at);
    return at - 1;
}

/* How many copies glibc makes for the bound that opens at *at, which is left on its last character. */
static size_t read_bound(const char **at) {
    char *end;
    size_t least = strtoul(*at + 1, &end, 10), most = *end == ',' ? strtoul(end + 1, &end, 10) : least;
    *at = *end == '}' ? end : end - 1;
    return MIN(MAX(least, most), PATTERN_MAX_BYTES) + (most == 0);
}

/* glibc copies what is repeated and recurses over the result, so a few bytes could take all memory or the stack. Its
 * back-references, which POSIX does not have here, take exponential time. */
static bool check_size(const char *text, struct err *err) {
    size_t group_starts[PATTERN_MAX_BYTES + 1], depth = 0, size = 0, item_start = 0;
    for (const char *at = text; *at && size <= PATTERN_MAX_BYTES; at++) {
        const char *from = at;
        if (*at == '\\' && at[1] >= '1' && at[1] <= '9')
            return err_set(err, ERR_USAGE, "bad pattern \"%.200s\": back-references are not supported", text);
        if (*at == '{' || *at == '+') {
            size_t copies = *at == '+' ? 2 : read_bound(&at);
            size += (size - item_start) * (copies - 1);
        } else if (*at == ')' && depth > 0) {
            item_start = group_starts[--depth];
        } else if (*at != '*' && *at != '?') {
            item_start = size;
            if (*at == '(')
                group_starts[depth++] = size;
            at = *at == '[' ? set_end(at) : at + (*at == '\\' && at[1]);
        }
        size += *from == '[' ? 1 : (size_t)(at - from) + 1;
    }
    return (size <= PATTERN_MAX_BYTES && strlen(text) <= PATTERN_MAX_BYTES) ||
           err_set(err, ERR_LIMIT, "the pattern \"%.200s\" is longer than %d bytes once its repeats are spelled out",
                   text, PATTERN_MAX_BYTES);
}

/* glibc reports a lack of memory as no match, or may even go on without what it lacks. */
bool pattern_find(const regex_t *pattern, const char *text, bool *found, regmatch_t *where, struct err *err) {
    errno = 0;
    *found = regexec(pattern, text, where ? 1 : 0, where, 0) == 0;
    return errno != ENOMEM || err_nomem(err);
}

void pattern_destroy(regex_t *pattern) {
    if (pattern)
        regfree(pattern);
    free(pattern);
}

static bool take(const char **at, const char *text) {
    bool there = strncmp(*at, text, strlen(text)) == 0;
    *at += there ? strlen(text) : 0;
    return there;
}

/* Copies the escape at *at, which POSIX would take for a plain letter, or in a set for a plain backslash. */
static bool spell_escape(const char **at, bool in_set, struct buf *out) {
    char letter = (*at)[1];
    *at += 2;
    if (letter == 'd' || (letter == 'D' && !in_set))
        buf_printf(out, in_set ? "0-9" : "[%s0-9]", letter == 'D' ? "^" : "");
    else if (in_set && (letter == 'w' || letter == 's'))
        buf_printf(out, "%s", letter == 'w' ? "[:alnum:]_" : "[:space:]");
    else if (isalpha((unsigned char)letter) && (in_set || !strchr("wWsSbB", letter)))
        return false;
    else
        buf_printf(out, in_set && ispunct((unsigned char)letter) ? "[.%c.]" : "\\%c", letter);
    return true;
}

/* Rewrites what users of pprof and Prometheus are used to typing. */
static bool spell_as_posix(const char *text, struct buf *out, int *flags, struct err *err) {
    const char *at = text;
    bool in_set = false;
    *flags = take(&at, "(?i)") ? REG_EXTENDED | REG_ICASE : REG_EXTENDED;
    while (*at) {
        const char *from = at;
        if (*at == '\\' && at[1]) {
            if (!spell_escape(&at, in_set, out))
                return err_set(err, ERR_USAGE, "bad pattern \"%.200s\": %.2s is not supported%s", text, from,
                               in_set ? " in brackets" : "");
        } else if (!in_set && take(&at, "(?:")) {
            buf_printf(out, "(");
        } else {
            at = step_over(at, &in_set);
            buf_append(out, from, (size_t)(at - from));
        }
    }
    buf_append(out, "", 1);
    return buf_ok(out, err);
}

bool pattern_create(const char *text, regex_t **out, struct err *err) {
    SCOPED(buf_deinit) struct buf posix = {0};
    int flags;
    if (!spell_as_posix(text, &posix, &flags, err) || !check_size((const char *)posix.data, err))
        return false;
    regex_t *pattern = malloc(sizeof *pattern);
    if (!pattern)
        return err_nomem(err);
    int code = regcomp(pattern, (const char *)posix.data, flags);
    if (code == 0) {
        *out = pattern;
        return true;
    }
    char reason[128];
    regerror(code, pattern, reason, sizeof reason);
    free(pattern);
    return code == REG_ESPACE ? err_nomem(err) : err_set(err, ERR_USAGE, "bad pattern \"%.200s\": %s", text, reason);
}
