/* The text that the HTTP server reads: forms, token files, addresses and Pyroscope's parameters. */
#include "tests/unit/support/check.h"

#include "daemon/http/address.h"
#include "daemon/http/tokens.h"
#include "daemon/pyroscope/sender.h"
#include "lib/commands/common/query.h"
#include "lib/wire/http.h"

static void forms_carry_any_text(void **state) {
    (void)state;
    uint64_t seed = 1;
    struct err err;
    SCOPED(params_deinit) struct params sent = {0};
    SCOPED(params_deinit) struct params got = {0};
    SCOPED(buf_deinit) struct buf form = {0};
    for (int i = 0; i < 200; i++) {
        char text[12] = {0};
        for (size_t at = random_below(&seed, sizeof text); at-- > 0;)
            text[at] = (char)(1 + random_below(&seed, UINT8_MAX));
        assert_ok(params_add(&sent, i % 2 ? "where" : "a&b=c", text, &err));
    }
    http_append_form(&form, &sent);
    assert_ok(http_read_form(buf_bytes(&form), &got, &err));
    assert_int_equal(got.items.len, sent.items.len);
    for (size_t i = 0; i < got.items.len; i++) {
        assert_string_equal(got.items.at[i].name, sent.items.at[i].name);
        assert_string_equal(got.items.at[i].value, sent.items.at[i].value);
    }
}

static void forms_are_read_as_people_type_them(void **state) {
    (void)state;
    struct err err;
    SCOPED(params_deinit) struct params got = {0};
    assert_ok(http_read_form(bytes_of("where=a=b+c&&inverted&fail-above=5%"), &got, &err));
    assert_string_equal(params_get(&got, "where"), "a=b c");
    assert_true(params_switch(&got, "inverted"));
    assert_string_equal(params_get(&got, "fail-above"), "5%");
    assert_refused(http_read_form(bytes_of("service=a%00b"), &got, &err), ERR_USAGE, "NUL");
}

static void token_files_are_read_as_people_save_them(void **state) {
    (void)state;
    struct err err;
    SCOPED(tokens_deinit) struct tokens tokens = {0};
    assert_ok(tokens_parse(bytes_of("\xef\xbb\xbf"
                                    "one\tsend\r\n\r\n  # note\r\n two=  Read , admin # why"),
                           &tokens, &err));
    assert_int_equal(tokens_rights(&tokens, "one"), RIGHT_SEND);
    assert_int_equal(tokens_rights(&tokens, "two="), RIGHT_READ | RIGHT_ADMIN);
    assert_int_equal(tokens_rights(&tokens, "two"), 0);
    assert_int_equal(tokens_rights(&tokens, ""), 0);
}

struct bad_tokens {
    const char *text, *message;
};

static void refuses_tokens(void **state) {
    const struct bad_tokens *row = *state;
    struct err err;
    SCOPED(tokens_deinit) struct tokens tokens = {0};
    assert_refused(tokens_parse(bytes_of(row->text), &tokens, &err), ERR_MALFORMED, row->message);
    assert_null(strstr(err.msg, "secret"));
}

static void only_loopback_is_loopback(void **state) {
    (void)state;
    static const struct {
        const char *text;
        bool is_loopback;
    } rows[] = {{"127.0.0.1:80", true}, {"127.9.9.9:0", true}, {"[::1]:80", true},
                {":80", false},         {"[::]:80", false},    {"128.0.0.1:80", false}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct err err;
        struct address address, own = {.host = "mine"};
        assert_ok(address_resolve(rows[i].text, &address, &err));
        assert_int_equal(address_is_loopback(&address), rows[i].is_loopback);
        assert_int_equal(address_is_own_host(&own, rows[i].text), rows[i].is_loopback);
    }
}

struct client_form {
    const char *query, *process;
    int64_t time_ms, interval_ms;
    bool differenced;
};

static void reads_pyroscope(void **state) {
    const struct client_form *row = *state;
    struct err err;
    SCOPED(params_deinit) struct params params = {0};
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    assert_ok(http_read_form(bytes_of(row->query), &params, &err));
    assert_ok(pyroscope_read_url(&params, &(struct pyroscope_sender){.address = "127.0.0.1"}, &envelope, &err));
    assert_string_equal(envelope.service, "app");
    assert_string_equal(envelope.process, row->process);
    assert_int_equal(envelope.time_ms, row->time_ms);
    assert_int_equal(envelope.interval_ms, row->interval_ms);
    assert_int_equal(envelope.differenced, row->differenced);
}

#define TOKENS_ROW(title, ...) TEST_ROW(title, refuses_tokens, struct bad_tokens, __VA_ARGS__)
#define CLIENT_ROW(title, ...) TEST_ROW(title, reads_pyroscope, struct client_form, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forms_carry_any_text),
        cmocka_unit_test(forms_are_read_as_people_type_them),
        cmocka_unit_test(token_files_are_read_as_people_save_them),
        TOKENS_ROW("no rights", "a read\nsecret\n", "line 2: the token needs its rights"),
        TOKENS_ROW("rights first", "read secret\n", "line 1: only the rights"),
        TOKENS_ROW("twice", "secret read\n\nsecret send\n", "line 3: this token is on an earlier line"),
        TOKENS_ROW("quoted", "\"secret\" read\n", "line 1: a token may hold only"),
        TOKENS_ROW("CR, where a comment would hide the rest", "a read # x\rsecret send\r", "carriage return alone"),
        TOKENS_ROW("no-break space after the token", "secret\u00a0read\n", "line 1: there is a no-break space"),
        TOKENS_ROW("no-break space among the rights", "secret read,\u00a0send\n", "line 1: there is a no-break space"),
        TOKENS_ROW("comments alone", "# secret read\n", "there is no token"),
        cmocka_unit_test(only_loopback_is_loopback),
        CLIENT_ROW("by hand", "name=app", "127.0.0.1", TIME_NONE, 0, false),
        CLIENT_ROW("seconds", "name=app{z=1,a=x/y}&from=1798195271&until=1798195273&spyName=nodespy",
                   "127.0.0.1/a=x/y,z=1", 1798195273000, 2000, true),
        CLIENT_ROW("nanoseconds", "name=app{__session_id__=7f}&from=1798195271000000000&until=1798195286250999999",
                   "127.0.0.1/7f", 1798195286250, 15250, true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
