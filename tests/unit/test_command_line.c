#include "lib/base/command_line.h"
#include "tests/unit/support/check.h"

struct example {
    const char *arguments; /* with | for each NUL */
    const char *shown;
};

static void shows(void **state) {
    const struct example *example = *state;
    uint8_t arguments[COMMAND_READ_BYTES];
    char shown[COMMAND_MAX_BYTES + 1], again[COMMAND_MAX_BYTES + 1];
    size_t len = strlen(example->arguments);
    for (size_t i = 0; i < len; i++)
        arguments[i] = example->arguments[i] == '|' ? 0 : (uint8_t)example->arguments[i];
    command_line_show((struct bytes){arguments, len}, shown);
    assert_string_equal(shown, example->shown);
    command_line_show((struct bytes){(const uint8_t *)shown, strlen(shown)}, again);
    assert_string_equal(again, shown);
}

static void a_password_at_the_cut_is_masked(void **state) {
    (void)state;
    static const char url[] = " a://b:hunter2-hunter2@host";
    uint8_t arguments[COMMAND_READ_BYTES];
    char shown[COMMAND_MAX_BYTES + 1];
    memset(arguments, 'x', sizeof arguments);
    memcpy(arguments + COMMAND_MAX_BYTES - 16, url, sizeof url);
    command_line_show((struct bytes){arguments, sizeof arguments}, shown);
    assert_int_equal(strlen(shown), COMMAND_MAX_BYTES);
    assert_null(strstr(shown, "hunter"));
}

#define SHOWN(arguments, shown)                                                                                        \
    {                                                                                                                  \
        .name = (arguments), .test_func = shows, .initial_state = &(struct example) {                                  \
            arguments, shown                                                                                           \
        }                                                                                                              \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        SHOWN("nginx: worker process  |||", "nginx: worker process"),
        SHOWN("git|log|--author|ann|--passive|keys.txt|token|x|", "git log --author ann --passive keys.txt token x"),
        SHOWN("mysql|--password=two words|shop|", "mysql --password=*** shop"),
        SHOWN("redis-server|--requirepass|two words|--port|1|", "redis-server --requirepass *** --port 1"),
        SHOWN("psql|--no-password|--host|db|--key|", "psql --no-password --host db --key"),
        SHOWN("java|-Daws.secretKey=abc|-jar|a.jar", "java -Daws.secretKey=*** -jar a.jar"),
        SHOWN("env|API_TOKEN=abc|shop", "env API_TOKEN=*** shop"),
        SHOWN("psql|host=db password=abc user=ann", "psql host=db password=*** user=ann"),
        SHOWN("sh|-c|a --token abc --secret='x y' \"--key=x y\" b",
              "sh -c a --token *** --secret='***' \"--key=***\" b"),
        SHOWN("shop|--db=postgres://ann:p@ss@db/x@y", "shop --db=postgres://***@db/x@y"),
        SHOWN("curl|https://h/?api_key=abc&page=2", "curl https://h/?api_key=***&page=2"),
        SHOWN("curl|-H|Authorization: Bearer abc|http://h:80/", "curl -H Authorization: *** http://h:80/"),
        cmocka_unit_test(a_password_at_the_cut_is_masked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
