/* JSON is read and written wholly or not at all, whichever allocation fails. */
#include "lib/base/json.h"
#include "tests/faults/support/sweep.h"

struct row {
    const char *text;
    struct fault fault;
};

static void reads_and_writes(void **state) {
    const struct row *row = *state;
    struct bytes text = {(const uint8_t *)row->text, strlen(row->text)};
    FOR_EACH_NTH (1) {
        SCOPED(buf_deinit) struct buf written = {0};
        json_auto_t *json = NULL;
        struct err err = {0};
        fault_arm(row->fault, nth);
        bool ok = json_parse(text, &json, &err) && json_write(json, JSON_COMPACT, &written, &err);
        struck = fault_disarm();
        assert_at_nth(ok ? written.len == text.len && memcmp(written.data, text.data, text.len) == 0
                         : struck && err.cause == ERR_NOMEM,
                      &err);
    }
}

#define ROW(title, ...) TEST_ROW(title, reads_and_writes, struct row, __VA_ARGS__)

/* jansson's buffers first grow at their sixteenth byte. */
int main(void) {
    const struct CMUnitTest tests[] = {
        ROW("at a closing quote", "[\"fourteen bytes\"]", ONE_ALLOCATION),
        ROW("inside a key", "{\"a key that is longer than the buffer\":[{},\"\\n\"]}", ONE_ALLOCATION),
        ROW("after a number", "[123456789012345]", ONE_ALLOCATION),
        ROW("inside a number, for good", "{\"a\":[true,1234567890123456789]}", ALL_ALLOCATIONS),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
