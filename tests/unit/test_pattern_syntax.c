#include "lib/base/pattern.h"
#include "tests/unit/support/check.h"

struct row {
    const char *pattern;
    const char *matched, *unmatched; /* both NULL if it is refused */
    const char *error;
};

static bool finds(const regex_t *pattern, const char *text) {
    bool found = false;
    struct err err;
    assert_ok(pattern_find(pattern, text, &found, NULL, &err));
    return found;
}

static void means_what_it_does_in_pprof(void **state) {
    const struct row *row = *state;
    regex_t *pattern = NULL;
    struct err err;
    if (row->error) {
        assert_refused(pattern_create(row->pattern, &pattern, &err), ERR_USAGE, row->error);
        return;
    }
    assert_ok(pattern_create(row->pattern, &pattern, &err));
    assert_true(finds(pattern, row->matched));
    assert_false(finds(pattern, row->unmatched));
    pattern_destroy(pattern);
}

#define ROW(pattern, ...) TEST_ROW(pattern, means_what_it_does_in_pprof, struct row, pattern, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        ROW("^web-\\d+\\D$", "web-12x", "web-ddD", NULL),
        ROW("^[\\w.\\-]+[\\s\\]][^\\d]$", "a_1.-]d", "a 7", NULL),
        ROW("^[a\\-z]$", "-", "m", NULL),
        ROW("^[[:alpha:]\\d]\\w\\s\\bx$", "7_ x", "\\_ x", NULL),
        ROW("^[[.].]\\d]$", "7", "d", NULL),
        ROW("(?i)^(?:json|xml)::parse", "JSON::Parse", "yaml::parse", NULL),
        ROW("^operator new\\[\\]\\\\d$", "operator new[]\\d", "operator new[]\\1", NULL),
        ROW("\\Qa.b\\E", NULL, NULL, "\\Q is not supported"),
        ROW("[\\D]", NULL, NULL, "\\D is not supported in brackets"),
        ROW("a\\", NULL, NULL, "bad pattern"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
