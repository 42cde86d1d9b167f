/* The error that every fallible function fills. It lives in the caller's frame, so reporting cannot itself fail. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The numbers are those of Error.Cause in the socket protocol. */
enum err_cause {
    ERR_TRUNCATED = 1, /* the input ends too early */
    ERR_MALFORMED,     /* the input contradicts its format */
    ERR_UNSUPPORTED,   /* valid input that cannot be used, such as a CPU profile */
    ERR_LIMIT,         /* past a documented limit; the message names the setting */
    ERR_USAGE,         /* a wrong flag or parameter; the message names it */
    ERR_NOT_FOUND,
    ERR_DENIED,
    ERR_UNAVAILABLE, /* a passing condition: a full disk, a daemon that is away or stopping */
    ERR_NOMEM,
    ERR_IO,
    ERR_DAMAGED, /* our own stored data is inconsistent */
    ERR_CANCELLED,
};

#define ERR_NO_OFFSET UINT64_MAX
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Calls fn(&variable) when the variable leaves its scope. Initialize a guard where it is declared. */
#define SCOPED(fn) __attribute__((cleanup(fn)))

struct err {
    enum err_cause cause; /* what callers branch on */
    uint64_t offset;      /* where the bad field starts in the input, or ERR_NO_OFFSET; not repeated in msg */
    char msg[1024];       /* what a person reads; may hold users' text, so escape it for a terminal or log */
};

void err_fill(struct err *err, enum err_cause cause, uint64_t offset, const char *fmt, ...) PRINTF_LIKE(4);
void err_fill_errno(struct err *err, const char *fmt, ...) PRINTF_LIKE(2);
void err_fill_prefix(struct err *err, const char *fmt, ...) PRINTF_LIKE(2);

static inline bool err_failed(void) {
    return false;
}

/* Each of these fills *err and is false, so that failing takes one statement. */
#define err_set(err, cause, ...) (err_fill(err, cause, ERR_NO_OFFSET, __VA_ARGS__), err_failed())
#define err_at(err, cause, offset, ...) (err_fill(err, cause, offset, __VA_ARGS__), err_failed())
#define err_nomem(err) err_set(err, ERR_NOMEM, "out of memory")
/* Appends ": " and errno's text, and picks the cause from errno. */
#define err_errno(err, ...) (err_fill_errno(err, __VA_ARGS__), err_failed())
/* Puts the text and ": " before the message that *err already holds. */
#define err_prefix(err, ...) (err_fill_prefix(err, __VA_ARGS__), err_failed())

/* Makes the cause ERR_USAGE, unless the trouble may pass, and is false. For a setting, or a file that one names. */
bool err_blame_user(struct err *err);
/* Moves the offset, if there is one, into the message as " (at offset N)". For whoever shows the error. */
void err_spell_offset(struct err *err);
/* Whether the same request may succeed later. */
bool err_is_retryable(enum err_cause cause);
/* "truncated", "not_found" and so on, as JSON spells the cause. */
const char *err_cause_name(enum err_cause cause);
