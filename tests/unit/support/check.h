/* cmocka, and what every unit test needs with it. */
#pragma once

#include "lib/base/cursor.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

/* Ends the test with the error's message. */
_Noreturn void fail_with_err(const char *call, const struct err *err, const char *file, int line);

/* These two expect a `struct err err` in scope, which the call fills. */
#define assert_ok(call) ((call) ? (void)0 : fail_with_err(#call, &err, __FILE__, __LINE__))
#define assert_refused(call, want_cause, want_text) check_refusal(call, &err, want_cause, want_text, __FILE__, __LINE__)

void check_refusal(bool succeeded, const struct err *err, enum err_cause cause, const char *text, const char *file,
                   int line);

/* A table row that runs, and fails, under its own name. */
#define TEST_ROW(title, function, type, ...)                                                                           \
    {                                                                                                                  \
        .name = (title), .test_func = (function), .initial_state = &(type) {                                           \
            __VA_ARGS__                                                                                                \
        }                                                                                                              \
    }

static inline struct bytes bytes_of(const char *text) {
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

/* Seeded random numbers: *state starts as the seed. */
uint64_t random_next(uint64_t *state);
uint64_t random_below(uint64_t *state, uint64_t bound);

/* Makes an empty folder, which is removed when the program exits. */
const char *scratch_folder(void);
