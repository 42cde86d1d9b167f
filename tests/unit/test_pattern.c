#include "lib/base/buf.h"
#include "lib/base/pattern.h"
#include "tests/unit/support/check.h"

struct row {
    const char *piece;
    size_t copies;
    enum err_cause cause; /* or 0 */
    const char *text;     /* of the error, or one that matches */
};

static void is_taken_or_refused(void **state) {
    const struct row *row = *state;
    SCOPED(buf_deinit) struct buf text = {0};
    regex_t *pattern = NULL;
    bool found;
    struct err err;
    for (size_t i = 0; i < row->copies; i++)
        buf_printf(&text, "%s", row->piece);
    if (row->cause) {
        assert_refused(pattern_create((const char *)text.data, &pattern, &err), row->cause, row->text);
        return;
    }
    assert_ok(pattern_create((const char *)text.data, &pattern, &err) &&
              pattern_find(pattern, row->text, &found, NULL, &err));
    pattern_destroy(pattern);
    assert_true(found);
}

#define ROW(piece, ...) TEST_ROW(piece, is_taken_or_refused, struct row, piece, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        ROW("^[0-9a-f]{40}$", 1, 0, "0123456789012345678901234567890123456789"),
        ROW("^([0-9]{1,3}\\.){3}[0-9]+$", 1, 0, "10.0.0.12"),
        ROW("web-0123|", 400, 0, "web-0123"),
        ROW("[]{][[:digit:]{9999}]\\{9999}", 1, 0, "]1{9999}"),
        ROW("[\\1]\\\\1", 1, 0, "1\\1"),
        ROW("a{4097}", 1, ERR_LIMIT, "4096 bytes"),
        ROW("((a{99}){99}){99}", 1, ERR_LIMIT, "4096 bytes"),
        ROW("a{,99}{99,}{1,99}", 1, ERR_LIMIT, "4096 bytes"),
        ROW("a{99999999999999999999}", 1, ERR_LIMIT, "4096 bytes"),
        ROW("a++++++++++++++++++++++++++++++++", 1, ERR_LIMIT, "4096 bytes"),
        ROW("(", 100000, ERR_LIMIT, "4096 bytes"),
        ROW("(a*)*\\1", 1, ERR_USAGE, "back-references"),
        ROW("a{1", 1, ERR_USAGE, "bad pattern"),
        ROW("[[:alpha", 1, ERR_USAGE, "bad pattern"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
