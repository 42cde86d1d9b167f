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
#define KEPT(line) SHOWN(line, line)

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
        SHOWN("curl|--header=Authorization: Bearer abc|-HX-Api-Key:abc|h",
              "curl --header=Authorization: *** -HX-Api-Key:*** h"),
        SHOWN("wget|--header|Cookie: a=1; b=2|h", "wget --header Cookie: *** h"),
        SHOWN("curl -H Authorization: Basic YQ== h", "curl -H Authorization: ***"),
        SHOWN("curl|-d|{\"user\": \"ann\", \"password\": \"a \\\" b\", \"n\": 1}",
              "curl -d {\"user\": \"ann\", \"password\": \"***\", \"n\": 1}"),
        SHOWN("curl|https://h/a?sv=1&sig=abc&X-Amz-Signature=abc", "curl https://h/a?sv=1&sig=***&X-Amz-Signature=***"),
        SHOWN("docker|run|--env=DB_PASS=two words|keycloak:21", "docker run --env=DB_PASS=*** keycloak:21"),
        SHOWN("openssl|rsa|-passin|pass:abc|-in|a.pem", "openssl rsa -passin pass:*** -in a.pem"),
        SHOWN("psql|-c|alter role ann password 'a b' login", "psql -c alter role ann password '***' login"),
        SHOWN("mysql|-e|CREATE USER a IDENTIFIED BY 'b'", "mysql -e CREATE USER a IDENTIFIED BY '***'"),

        SHOWN("/usr/bin/mysql|-uapp|-ptwo words|-P3306|shop", "/usr/bin/mysql -uapp -p*** -P3306 shop"),
        SHOWN("mysqldump|-u|ann|-p|shop", "mysqldump -u ann -p shop"),
        SHOWN("sudo|mariadb|-BNp$ecret!|shop", "sudo mariadb -BNp*** shop"),
        SHOWN("sh|-c|mysql -p'a b' shop; mysql -pabc shop", "sh -c mysql -p'***' shop; mysql -p*** shop"),
        SHOWN("7z|a|-pabc|a.7z", "7z a -p*** a.7z"),
        SHOWN("redis-cli|-p|6379|-a|two words|get|k", "redis-cli -p 6379 -a *** get k"),
        SHOWN("sshpass|-p|abc|ssh|h", "sshpass -p *** ssh h"),
        SHOWN("docker|login|-u|ann|-p|abc|h", "docker login -u ann -p *** h"),
        SHOWN("ldapsearch|-xw|abc|-b|dc=a", "ldapsearch -xw *** -b dc=a"),
        SHOWN("smbclient|-U|ann%abc|//h/s", "smbclient -U *** //h/s"),
        SHOWN("curl|-sSu|ann:abc|-uann:abc|--proxy-user|ann:abc|h", "curl -sSu *** -u*** --proxy-user *** h"),
        SHOWN("etcdctl|--user=root:abc|-u|sk_live:|get", "etcdctl --user=*** -u *** get"),
        SHOWN("shop|-u|redis://:abc@h|s3://id:a/b@bucket/x", "shop -u redis://***@h s3://***@bucket/x"),
        SHOWN("shop|-dsn|ann:a:b@tcp(db:3306)/shop", "shop -dsn ann:***@tcp(db:3306)/shop"),

        KEPT("gcc -pthread -pipe -pedantic -UNDEBUG -u main -c mysql.c"),
        KEPT("docker run -u 1000:1000 -p8080:80 -p 443:443 -a stdout shop:1.4@sha256:0a"),
        KEPT("ssh -p 22 ann@h:/srv mkdir -p a; ps -u ann; cp -a a b; git clone git@h:a/b.git"),
        KEPT("redis-server keydb:6379 -p 1 http://h:80/@ann http://[::1]:80/@ann"),
        KEPT("postgres: ann shop 10.0.0.1(5432) idle"),
        cmocka_unit_test(a_password_at_the_cut_is_masked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
