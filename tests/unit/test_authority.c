#include "lib/base/authority.h"
#include "tests/unit/support/check.h"

struct row {
    const char *text, *host; /* NULL if it is refused */
    int port;                /* -1 if there is none */
};

static void is_split(void **state) {
    const struct row *row = *state;
    struct authority got;
    assert_int_equal(authority_parse(row->text, strcspn(row->text, "/"), &got), row->host != NULL);
    if (!row->host)
        return;
    assert_string_equal(got.host, row->host);
    assert_int_equal(got.has_port ? got.port : -1, row->port);
}

#define ROW(text, ...) TEST_ROW(text, is_split, struct row, text, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        ROW("db-1.example/path:1", "db-1.example", -1),
        ROW("127.0.0.1:65535/", "127.0.0.1", 65535),
        ROW("[::1]:0", "::1", 0),
        ROW("[fe80::1%eth0]", "fe80::1%eth0", -1),
        ROW(":4040", "", 4040),
        ROW("host:", NULL, 0),
        ROW("host:65536", NULL, 0),
        ROW("host:-1", NULL, 0),
        ROW("host:80x", NULL, 0),
        ROW("::1:80", NULL, 0),
        ROW("[::1", NULL, 0),
        ROW("[::1/]", NULL, 0),
        ROW("a b:80", NULL, 0),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
