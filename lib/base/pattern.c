#include "lib/base/pattern.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The closing bracket of the set that opens at `at`, or the last character if there is none. */
static const char *set_end(const char *at) {
    at += at[1] == '^';
    at += at[1] == ']';
    while (at[1]) {
        if (*++at == ']')
            break;
        const char *end = *at == '[' && at[1] && strchr(":=.", at[1]) ? strstr(at + 2, (char[]){at[1], ']', 0}) : NULL;
        at = end ? end + 1 : at;
    }
    return at;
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

bool pattern_create(const char *text, regex_t **out, struct err *err) {
    if (!check_size(text, err))
        return false;
    regex_t *pattern = malloc(sizeof *pattern);
    if (!pattern)
        return err_nomem(err);
    int code = regcomp(pattern, text, REG_EXTENDED);
    if (code == 0) {
        *out = pattern;
        return true;
    }
    char reason[128];
    regerror(code, pattern, reason, sizeof reason);
    free(pattern);
    return code == REG_ESPACE ? err_nomem(err) : err_set(err, ERR_USAGE, "bad pattern \"%.200s\": %s", text, reason);
}
