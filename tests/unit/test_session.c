/* The protocol's state machine, driven a byte at a time and without a socket. */
#include "daemon/config/load.h"
#include "daemon/socket/session.h"
#include "lib/wire/wire.h"
#include "tests/unit/support/check.h"

/* ClientMessages, each after its length. */
#define HELLO "\x04\0\0\0\x0a\x02\x08\x01"
#define QUERY(six_letters) "\x0a\0\0\0\x32\x08\x0a\x06" six_letters
#define UPLOAD "\x07\0\0\0\x12\x05\x0a\x03\x0a\x01s"
#define SYMBOL_FILE "\x02\0\0\0\x1a\0"
#define END "\x02\0\0\0\x2a\0"

enum { STRANGER = 7000, SENDERS = 7001, READER = 7002, ADMIN = 7003 };

struct exchange {
    uid_t uid;
    gid_t group;
    const char *input;
    size_t input_len;
    const char *answer; /* some of the bytes that come back */
};

static void wake(void *context) {
    (void)context;
}

static struct daemon *start_daemon(void) {
    SCOPED(params_deinit) struct params flags = {0};
    struct settings *settings;
    struct daemon *daemon;
    char socket[PATH_MAX];
    struct err err;
    const char *folder = scratch_folder();
    assert_ok(path_format(socket, &err, "%s/sock", folder));
    const char *const values[][2] = {{"state-dir", folder},
                                     {"socket", socket},
                                     {"allow-send", "@7001"},
                                     {"allow-read", "7002"},
                                     {"allow-admin", "7003"}};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        assert_ok(params_add(&flags, values[i][0], values[i][1], &err));
    assert_ok(settings_load(&flags, NULL, &settings, &err));
    assert_ok(daemon_create(settings, &daemon, &err));
    settings_release(settings);
    return daemon;
}

static void drive(struct daemon *daemon, struct session *session, const struct exchange *row, struct buf *output) {
    size_t fed = 0;
    for (enum session_need need; (need = session_need(session)) != NEED_CLOSE;) {
        struct bytes bytes = outbox_peek(session_outbox(session));
        struct room room;
        if (bytes.len > 0) {
            buf_u8(output, bytes.data[0]);
            outbox_sent(session_outbox(session), 1);
        } else if (need != NEED_INPUT) {
            uv_run(&daemon->loop, UV_RUN_ONCE);
        } else if (fed == row->input_len) {
            session_input_ended(session);
        } else if ((room = session_room(session)).len > 0) {
            room.data[0] = (uint8_t)row->input[fed++];
            session_received(session, 1);
        }
    }
}

static void answers(void **state) {
    const struct exchange *row = *state;
    struct daemon *daemon = start_daemon();
    SCOPED(peer_deinit) struct peer peer = {.uid = row->uid};
    SCOPED(access_deinit) struct access access = {0};
    SCOPED(buf_deinit) struct buf output = {0};
    struct session *session;
    struct err err;
    assert_true(vec_push(&peer.groups, row->group));
    assert_ok(access_init(&access, daemon->settings, &err));
    assert_ok(session_create(&(struct session_options){daemon, &peer, &access, wake, NULL, NULL}, &session, &err));
    drive(daemon, session, row, &output);
    session_destroy(session);
    daemon_destroy(daemon);
    assert_true(output.data && memmem(output.data, output.len, row->answer, strlen(row->answer)));
}

#define ROW(title, uid, group, input, answer)                                                                          \
    TEST_ROW(title, answers, struct exchange, uid, group, HELLO input, sizeof(HELLO input) - 1, answer)

int main(void) {
    const struct CMUnitTest tests[] = {
        ROW("a stranger may not read", STRANGER, STRANGER, QUERY("status"), "right to read"),
        ROW("a stranger may not send dumps", STRANGER, STRANGER, UPLOAD END, "allow-send"),
        ROW("a reader may not send symbols", READER, STRANGER, SYMBOL_FILE END, "allow-send"),
        ROW("a group may send", STRANGER, SENDERS, UPLOAD END, "the file is empty"),
        ROW("a user is not the group of that number", SENDERS, STRANGER, UPLOAD END, "allow-send"),
        ROW("a sender may not read", STRANGER, SENDERS, QUERY("status"), "right to read"),
        ROW("a reader may read", READER, STRANGER, QUERY("status"), "\"healthy\":true"),
        ROW("a reader may not delete", READER, STRANGER, QUERY("delete"), "right to administer"),
        ROW("a reader may not back up", READER, STRANGER, QUERY("backup"), "right to administer"),
        ROW("an administrator may verify", ADMIN, STRANGER, QUERY("verify"), "\"problem_count\":0"),
        ROW("an administrator may read", ADMIN, STRANGER, QUERY("status"), "\"healthy\":true"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
