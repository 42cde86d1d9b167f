#include "lib/base/pattern.h"

#include <stdlib.h>

void pattern_destroy(regex_t *pattern) {
    if (pattern)
        regfree(pattern);
    free(pattern);
}

bool pattern_create(const char *text, regex_t **out, struct err *err) {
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
